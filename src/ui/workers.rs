//! The threads that read the root: one each for the index, the status and previews.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use agentpost::internal::Waker;
use agentpost::post::Post;
use anyhow::Result;

use super::Event;
use super::app::{App, Health, WorkerUpdate};
use super::indexer::{Indexer, Lookup};
use super::preview::{PreviewKey, PreviewRequest};
use crate::output::health::FixFormatter;

/// The maximum time between scans: file events can be lost, and an expiring lease causes none.
const SCAN_INTERVAL: Duration = Duration::from_secs(5);
/// Merges a burst of messages into one scan.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(50);
/// A health check reads every waiting message, so its delays are multiples of its duration.
const BUSY_DELAY_FACTOR: u32 = 4;
const IDLE_DELAY_FACTOR: u32 = 500;

pub struct Workers {
    lookups: Sender<Option<Lookup>>,
    indexer_waker: Arc<OnceLock<Waker>>,
    requests: Sender<PreviewRequest>,
    last_lookup: Option<Lookup>,
    last_preview_key: Option<PreviewKey>,
}

impl Workers {
    pub fn start(post: &Post, fix_formatter: FixFormatter, events: &Sender<Event>) -> Result<Self> {
        let (lookups, lookup_receiver) = mpsc::channel();
        let (requests, request_receiver) = mpsc::channel();
        let (changes, change_receiver) = mpsc::channel();
        let indexer_waker = Arc::new(OnceLock::new());
        let waker = Arc::clone(&indexer_waker);
        let worker = || Worker { post: post.clone(), events: events.clone() };
        worker().spawn(move |worker| worker.run_indexer(&lookup_receiver, &changes, &waker))?;
        worker().spawn(move |worker| worker.run_health_checks(&change_receiver, &fix_formatter))?;
        worker().spawn(move |worker| worker.run_preview_loader(&request_receiver))?;
        Ok(Self { lookups, indexer_waker, requests, last_lookup: None, last_preview_key: None })
    }

    /// Requests the data that `app` newly needs. A failed worker has already reported its error.
    pub fn send_requests(&mut self, app: &App) {
        if self.last_lookup != app.lookup {
            self.last_lookup.clone_from(&app.lookup);
            let _ = self.lookups.send(app.lookup.clone());
            if let Some(waker) = self.indexer_waker.get() {
                waker.wake();
            }
        }
        if let Some(request) = app.preview_request()
            && self.last_preview_key.replace(request.key) != Some(request.key)
        {
            let _ = self.requests.send(request);
        }
    }
}

struct Worker {
    post: Post,
    events: Sender<Event>,
}

impl Worker {
    fn spawn(self, work: impl FnOnce(&Self) -> Result<()> + Send + 'static) -> Result<()> {
        thread::Builder::new().spawn(move || {
            if let Err(error) = work(&self) {
                let _ = self.events.send(Event::Failed(error));
            }
        })?;
        Ok(())
    }

    /// The receiver is dropped only when the process is exiting.
    fn send_update(&self, update: WorkerUpdate) {
        let _ = self.events.send(Event::WorkerUpdate(update));
    }

    fn run_indexer(
        &self,
        lookups: &Receiver<Option<Lookup>>,
        changes: &Sender<()>,
        waker: &OnceLock<Waker>,
    ) -> Result<()> {
        let mut indexer = Indexer::new(&self.post);
        waker.get_or_init(|| indexer.waker());
        loop {
            if let Some(lookup) = lookups.try_iter().last() {
                indexer.set_lookup(lookup)?;
            }
            if let Some(snapshot) = indexer.scan()? {
                self.send_update(WorkerUpdate::Snapshot(snapshot));
                let _ = changes.send(());
            }
            thread::sleep(DEBOUNCE_DELAY);
            indexer.wait(SCAN_INTERVAL)?;
        }
    }

    fn run_health_checks(
        &self,
        changes: &Receiver<()>,
        fix_formatter: &FixFormatter,
    ) -> Result<()> {
        let mut timeout = SCAN_INTERVAL;
        while changes.recv_timeout(timeout) != Err(RecvTimeoutError::Disconnected) {
            changes.try_iter().for_each(drop);
            let start = Instant::now();
            self.send_update(WorkerUpdate::Health(Health::collect(&self.post, fix_formatter)?));
            let duration = start.elapsed();
            thread::sleep(duration * BUSY_DELAY_FACTOR);
            timeout = SCAN_INTERVAL.max(duration * IDLE_DELAY_FACTOR);
        }
        Ok(())
    }

    fn run_preview_loader(&self, requests: &Receiver<PreviewRequest>) -> Result<()> {
        for first in requests {
            let latest = requests.try_iter().last().unwrap_or(first);
            self.send_update(WorkerUpdate::Preview(latest.load_preview(&self.post)));
        }
        Ok(())
    }
}
