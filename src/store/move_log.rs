//! Lets a scan detect that it may have missed a file, with no lock between readers and writers.
//!
//! A scan lists directories in the order of [`State`], so it finds a file that moves forward. It can
//! miss one that moves backward, or that is renamed within its directory. Each such move is appended
//! to a log before it is made. A file is then missed only if it moved during each of two consecutive
//! passes, and the second of those moves was logged after the first pass began.

use std::path::Path;
use std::time::Duration;

use foldhash::HashSet;

use super::cache::record_log;
use super::fs::{self, OpenFile};
use super::mailbox::{Mailbox, State};
use crate::message::Timestamp;

/// A directory that changed more recently than this can change again and keep its ctime.
pub(crate) const CTIME_GRANULARITY: Duration = Duration::from_secs(2);
const LOG_NAME: &str = "moves.log";
const MAX_RECORD_COUNT: usize = 1 << 17;
/// Bounds a scan on a filesystem whose inode numbers do not identify files.
pub(crate) const MAX_PASS_COUNT: usize = 32;

/// Logs that the file at `source` is about to move backward to `destination`, or within it.
///
/// A failure to log does not stop the move: a scan makes a second pass in any case.
pub(crate) fn log_move(mailbox: &Mailbox, source: &Path, destination: State) {
    let Ok(Some(stat)) = fs::stat(source) else { return };
    let (log, record) = (mailbox.work_path(LOG_NAME), encode_record(stat.inode, destination));
    if record_log::append(mailbox, &log, [[record]]).is_ok_and(|count| count > MAX_RECORD_COUNT) {
        fs::discard(&log);
    }
}

fn encode_record(inode: u64, destination: State) -> u64 {
    inode << u8::BITS | destination as u64
}

/// Decides how many passes one scan needs. It must be created before the first.
#[derive(Debug)]
pub(crate) struct MoveTracker {
    /// Each mailbox, and how many bytes of its log have been read.
    logs: Vec<(Mailbox, u64)>,
    /// The scanned states that a logged move can lead to.
    destinations: Vec<State>,
    start_time: Timestamp,
    /// The records that were logged during the previous pass.
    previous_records: Vec<u64>,
    pass_count: usize,
}

impl MoveTracker {
    pub fn new(mailboxes: &[Mailbox], states: &[State], start_time: Timestamp) -> Self {
        let get_log_size = |mailbox: &Mailbox| {
            fs::stat(&mailbox.work_path(LOG_NAME)).ok().flatten().map_or(0, |stat| stat.size)
        };
        Self {
            logs: mailboxes
                .iter()
                .map(|mailbox| (mailbox.clone(), get_log_size(mailbox)))
                .collect(),
            destinations: State::OPEN.into_iter().filter(|state| states.contains(state)).collect(),
            start_time,
            previous_records: Vec::new(),
            pass_count: 0,
        }
    }

    /// Call it after each pass, with the inodes of all files that the scan has visited, except
    /// those in `sent/`, which are hard links to the recipient's file.
    pub fn needs_another_pass(&mut self, visited_inodes: &[u64]) -> bool {
        self.pass_count += 1;
        let (mut records, mut is_log_reset) = (Vec::new(), false);
        for (mailbox, offset) in &mut self.logs {
            is_log_reset |= !read_new_records(mailbox, offset, &mut records);
        }
        let previous_records = std::mem::replace(&mut self.previous_records, records.clone());
        if is_log_reset || self.pass_count == 1 && self.has_changed_directory() {
            return self.pass_count < MAX_PASS_COUNT;
        }
        let mut unvisited: HashSet<u64> = (records.into_iter().chain(previous_records))
            .filter(|record| self.destinations.iter().any(|state| *state as u8 == *record as u8))
            .map(|record| record >> u8::BITS)
            .collect();
        if !unvisited.is_empty() {
            for inode in visited_inodes {
                unvisited.remove(&(inode << u8::BITS >> u8::BITS));
            }
        }
        !unvisited.is_empty() && self.pass_count < MAX_PASS_COUNT
    }

    /// Also detects moves by other programs, and a pack that `prune` has rewritten.
    fn has_changed_directory(&self) -> bool {
        let has_changed = |directory: &Path| {
            let stat = fs::stat(directory).ok().flatten();
            stat.is_some_and(|stat| {
                self.start_time.duration_since(stat.changed) <= CTIME_GRANULARITY
            })
        };
        self.logs.iter().any(|(mailbox, _)| {
            self.destinations.iter().any(|state| has_changed(&mailbox.directory(*state)))
                || has_changed(&mailbox.history_directory())
        })
    }
}

/// Appends the records after `offset`, and advances it. Returns false if the log was reset.
fn read_new_records(mailbox: &Mailbox, offset: &mut u64, records: &mut Vec<u64>) -> bool {
    let log = OpenFile::open(&mailbox.work_path(LOG_NAME)).ok().flatten();
    let size = log.as_ref().map_or(0, |log| log.size);
    let previous_size = std::mem::replace(offset, size);
    let start = if size < previous_size { 0 } else { previous_size };
    let bytes = log.and_then(|log| log.read(start as usize..size as usize).ok());
    records.extend(record_log::decode::<1>(&bytes.unwrap_or_default()).flatten());
    size >= previous_size
}
