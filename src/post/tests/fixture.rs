//! A temporary root with three agents, an adjustable clock and fault injection.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::message::{AgentName, Content, Message, Timestamp};
use crate::post::context::Context;
use crate::post::stored_message::{decode_pack_entry, read_location};
use crate::post::{
    ActionResult, ActionStatus, ClaimedMessage, Consumer, Draft, Location, PollOptions, Post,
    PruneOptions, PruneReport, Result, SendOptions, SendReport, Tenure, Warning,
};
use crate::store::fault_injection::intercept;
use crate::store::pack::Pack;
use crate::store::{Access, Mailbox, Root, State};

pub const AGENTS: [&str; 3] = ["ann", "bob", "cy"];
pub const MOVE: &str = "move a file to";
pub const HOUR: Duration = Duration::from_hours(1);
pub const LEASE: Tenure = Tenure::Lease(Duration::from_secs(900));
pub const NONE: [&str; 0] = [];

#[derive(Clone)]
pub struct Fixture {
    pub post: Post,
    pub temp_directory: Arc<TempDir>,
    offset_seconds: Arc<AtomicU64>,
}

impl Fixture {
    pub fn new() -> Self {
        // In memory where possible: the crash tests make thousands of roots and sync each.
        let temp_directory = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let root = Root::create(temp_directory.path().join("mail"), Access::Private).unwrap();
        for agent in AGENTS {
            root.create_mailbox(&parse_name(agent)).unwrap();
        }
        let offset_seconds = Arc::new(AtomicU64::new(0));
        let offset = Arc::clone(&offset_seconds);
        let clock =
            move || Timestamp::from(SystemTime::now() + Duration::from_secs(offset.load(SeqCst)));
        Self {
            post: Post::new(root).unwrap().with_clock(clock),
            temp_directory: temp_directory.into(),
            offset_seconds,
        }
    }

    /// A copy of the root, as a backup restores it: with new inodes, no hard links and no `.work/`.
    pub fn copy_root(&self) -> Self {
        let temp_directory = TempDir::new_in(self.temp_directory.path().parent().unwrap()).unwrap();
        let root = temp_directory.path().join("mail");
        let entries = WalkDir::new(self.root()).into_iter();
        for entry in entries.filter_entry(|entry| entry.file_name() != ".work").flatten() {
            let target = root.join(self.relative_path(entry.path()));
            if entry.file_type().is_dir() {
                fs::create_dir(target).unwrap();
            } else {
                fs::copy(entry.path(), &target).unwrap();
                let modified = entry.metadata().unwrap().modified().unwrap();
                fs::File::open(target).unwrap().set_modified(modified).unwrap();
            }
        }
        let post = Post {
            context: Context { root: Root::open(root).unwrap(), ..self.post.context.clone() },
        };
        Self {
            post,
            temp_directory: temp_directory.into(),
            offset_seconds: Arc::clone(&self.offset_seconds),
        }
    }

    pub fn advance_clock(&self, duration: Duration) {
        self.offset_seconds.fetch_add(duration.as_secs(), SeqCst);
    }

    pub fn root(&self) -> &Path {
        self.post.root().path()
    }

    pub fn mailbox(&self, agent: &str) -> Mailbox {
        self.post.root().mailbox_unchecked(parse_name(agent))
    }

    /// Writes a file inside the root, as another program would.
    pub fn write(&self, relative_path: &str, text: &str) -> PathBuf {
        let path = self.root().join(relative_path);
        fs::write(&path, text).unwrap();
        path
    }

    /// The names in a directory of the root, including hidden ones.
    pub fn list_names(&self, relative_path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root().join(relative_path)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn try_send(&self, texts: &[&str], options: &SendOptions) -> Result<SendReport> {
        let build_draft = |text: &&str| Draft::from(Content::Text { text: (*text).to_owned() });
        self.post.send(&texts.iter().map(build_draft).collect::<Vec<_>>(), options)
    }

    /// Sends a text from ann to bob, and returns its id.
    pub fn send(&self, text: &str) -> String {
        self.try_send(&[text], &options_to("bob")).unwrap().receipts.remove(0).id
    }

    /// [`send`](Self::send), requesting an ack.
    pub fn send_with_ack(&self, text: &str) -> String {
        let options = SendOptions { ack: true, ..options_to("bob") };
        self.try_send(&[text], &options).unwrap().receipts.remove(0).id
    }

    pub fn route(&self) {
        self.post.create_router(false).run_pass().unwrap();
    }

    pub fn open_consumer(&self, agent: &str, tenure: Tenure) -> Result<Consumer<'_>> {
        self.post
            .inbox(&parse_name(agent), PollOptions::default())?
            .consume(&parse_name(agent), tenure)
    }

    /// Leases the next of bob's messages.
    pub fn claim(&self) -> Option<ClaimedMessage> {
        self.open_consumer("bob", LEASE).unwrap().take().unwrap()
    }

    /// Archives all of bob's pending messages, and first adds the text of each to `seen`.
    pub fn consume_into(&self, seen: &mut Vec<String>) -> Result<()> {
        let mut consumer = self.open_consumer("bob", Tenure::Process)?;
        while let Some(claimed) = consumer.take()? {
            seen.push(summarize(&claimed.mail.message));
            consumer.complete(&claimed)?;
        }
        consumer.flush()
    }

    pub fn consume(&self) -> Vec<String> {
        let mut seen = Vec::new();
        self.consume_into(&mut seen).unwrap();
        seen
    }

    pub fn archive(&self, handle: &str) -> Result<ActionStatus> {
        single_status(self.post.archive(&parse_name("bob"), &[handle]))
    }

    pub fn fail(&self, handle: &str) -> Result<ActionStatus> {
        single_status(self.post.fail(&parse_name("bob"), &[handle], "no such branch"))
    }

    pub fn retry(&self, agent: &str, handle: &str) -> Result<ActionStatus> {
        single_status(self.post.retry(&parse_name(agent), &[handle], Default::default()))
    }

    pub fn prune(&self, keep: usize, delete_older_than: Option<Duration>) -> Result<PruneReport> {
        let options = PruneOptions { keep, delete_older_than, dry_run: false };
        let mut report = self.post.prune(&parse_name("bob"), &options)?;
        match report.warnings.pop() {
            Some(Warning::Error(error)) => Err(error),
            _ => Ok(report),
        }
    }

    /// The messages in a directory and its packs. An incomplete file fails the test.
    pub fn read_messages(&self, agent: &str, state: State) -> Vec<Message> {
        let (mailbox, mut results) = (self.mailbox(agent), Vec::new());
        for entry in mailbox.list(state).unwrap() {
            results.extend(
                read_location(&self.post.context, Location::new(&mailbox, state, entry.name))
                    .unwrap(),
            );
        }
        for pack in Pack::list(&mailbox, state).unwrap() {
            for frame in pack.open().unwrap().unwrap().frames() {
                frame
                    .for_each_entry(|frame, file| {
                        results.push(decode_pack_entry(&self.post.context, frame, &file))
                    })
                    .unwrap();
            }
        }
        results.into_iter().map(|stored| stored.expect("a complete message").message).collect()
    }

    /// The sorted texts of [`read_messages`](Self::read_messages); for a notification, its type.
    pub fn read_texts(&self, agent: &str, state: State) -> Vec<String> {
        let mut texts: Vec<String> =
            self.read_messages(agent, state).iter().map(summarize).collect();
        texts.sort();
        texts
    }

    /// Advances the clock, routes and prunes, then asserts that no intermediate file remains.
    pub fn recover(&self) {
        self.advance_clock(2 * HOUR);
        self.route();
        for agent in AGENTS {
            self.post.prune(&parse_name(agent), &PruneOptions::default()).unwrap();
        }
        for agent in AGENTS {
            assert_eq!(self.list_names(&format!("{agent}/outbox")), NONE);
            let mut leftovers = self.list_names(&format!("{agent}/.work"));
            leftovers.retain(|name| {
                ![".lock", ".arrivals", ".order", ".seen", ".log", ".keys"]
                    .iter()
                    .any(|suffix| name.ends_with(suffix))
            });
            assert_eq!(leftovers, NONE);
            let claimed = self.list_names(&format!("{agent}/claimed"));
            assert!(
                claimed.iter().all(|name| !name.starts_with("done") && !name.starts_with("fail"))
            );
        }
    }

    /// Runs `operation`, with `concurrent_action` just before its first `action` on `path_part`.
    pub fn interleave<T>(
        &self,
        (action, path_part): (&'static str, &'static str),
        concurrent_action: impl FnOnce(&Self) + Send + 'static,
        operation: impl FnOnce() -> T,
    ) -> T {
        let concurrent_action = Arc::new(Mutex::new(Some(concurrent_action)));
        let (fixture, pending_action) = (self.clone(), Arc::clone(&concurrent_action));
        let _hook = intercept(self.root(), move |called, path| {
            let is_trigger = called == action && fixture.relative_path(path).contains(path_part);
            let concurrent_action = pending_action.lock().unwrap().take_if(|_| is_trigger);
            concurrent_action.into_iter().for_each(|concurrent_action| concurrent_action(&fixture));
            Ok(())
        });
        let result = operation();
        assert!(
            concurrent_action.lock().unwrap().is_none(),
            "there was no call to {action} {path_part}"
        );
        result
    }

    /// Runs `operation` as a process that is killed before its first `action` on `path_part`.
    pub fn kill_at<T>(
        &self,
        (action, path_part): (&'static str, &'static str),
        operation: impl FnOnce() -> T,
    ) -> T {
        let failed_call_count = Arc::new(AtomicUsize::new(0));
        let (fixture, count) = (self.clone(), Arc::clone(&failed_call_count));
        let _hook = intercept(self.root(), move |called, path| {
            if count.load(SeqCst) > 0
                || called == action && fixture.relative_path(path).contains(path_part)
            {
                count.fetch_add(1, SeqCst);
                return Err(io::Error::other("killed"));
            }
            Ok(())
        });
        let result = operation();
        assert!(failed_call_count.load(SeqCst) > 0, "there was no call to {action} {path_part}");
        result
    }

    /// Runs `operation` with the errors of `inject_error`. Returns each call as `action path`.
    pub fn trace_calls<T>(
        &self,
        inject_error: impl Fn(usize, &str) -> Option<ErrorKind> + Send + Sync + 'static,
        operation: impl FnOnce() -> T,
    ) -> (T, Vec<String>) {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (fixture, log) = (self.clone(), Arc::clone(&calls));
        let _hook = intercept(self.root(), move |action, path| {
            let (mut log, call) =
                (log.lock().unwrap(), format!("{action} {}", fixture.relative_path(path)));
            let error_kind = inject_error(log.len(), &call);
            log.push(call);
            error_kind.map_or(Ok(()), |kind| Err(kind.into()))
        });
        let result = operation();
        (result, std::mem::take(&mut calls.lock().unwrap()))
    }

    fn relative_path(&self, path: &Path) -> String {
        path.strip_prefix(self.root()).unwrap().to_string_lossy().replace('\\', "/")
    }
}

pub fn parse_name(text: &str) -> AgentName {
    text.parse().unwrap()
}

/// The options of a send from ann.
pub fn options_to(recipient: &str) -> SendOptions {
    SendOptions {
        from: Some(parse_name("ann")),
        to: vec![parse_name(recipient)],
        ..SendOptions::default()
    }
}

pub fn keyed_options_to(recipient: &str) -> SendOptions {
    SendOptions { key: Some("the key".to_owned()), ..options_to(recipient) }
}

/// A message from ann as another program would write it. Each `number` gives its own id.
pub fn external_json(number: u32, recipient: &str, text: &str) -> String {
    let id = format!("{number:08x}-51aa-4c07-8d3e-6b0f92e7a410");
    serde_json::json!({
        "type": "text", "id": id, "timestamp": "2026-03-01T08:00:00Z", "version": "1.0.0",
        "sender": "ann", "recipient": recipient, "content": { "text": text },
    })
    .to_string()
}

/// The text of `message`, or its type if it is a notification.
pub fn summarize(message: &Message) -> String {
    let text = message.text().filter(|_| !message.is_automatic());
    text.map_or_else(|| message.kind().to_string(), |text| text.to_string())
}

fn single_status(results: Result<Vec<Result<ActionResult>>>) -> Result<ActionStatus> {
    Ok(results?.remove(0)?.status)
}
