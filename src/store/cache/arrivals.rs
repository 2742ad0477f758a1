//! A log of when each file arrived in `archive/` or `sent/`.
//!
//! The file's mtime cannot tell, since the sender's hard link shares it. Without a record, the
//! file's ctime is used, which is never earlier than the arrival.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::record_log;
use crate::message::Timestamp;
use crate::store::file_name::{self, ClaimToken};
use crate::store::mailbox::{Mailbox, State};

/// A bit of a record's last word that the nanoseconds never reach.
const DEPARTURE_FLAG: u64 = 1 << 63;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    name_hash: u64,
    pub time: Timestamp,
    /// The claim under which the file was archived.
    pub token: Option<ClaimToken>,
    is_departure: bool,
}

impl Arrival {
    pub fn new(name: &str, time: Timestamp, token: Option<ClaimToken>) -> Self {
        Self { name_hash: hash_name(name), time, token, is_departure: false }
    }

    /// Invalidates the earlier arrivals of `name`, in case its next one is not recorded.
    pub fn new_tombstone(name: &str, time: Timestamp) -> Self {
        Self { is_departure: true, ..Self::new(name, time, None) }
    }

    fn encode(self) -> [u64; 3] {
        let (seconds, nanos) = self.time.to_unix();
        let flag = if self.is_departure { DEPARTURE_FLAG } else { 0 };
        let token = self.token.map_or(0, |token| token.0);
        [self.name_hash, seconds as u64, flag | u64::from(nanos) << 32 | u64::from(token)]
    }

    fn decode([name_hash, seconds, last]: [u64; 3]) -> Self {
        let token = Some(ClaimToken(last as u32)).filter(|token| token.0 != 0);
        let time = Timestamp::from_unix(seconds as i64, ((last & !DEPARTURE_FLAG) >> 32) as u32);
        Self { name_hash, time, token, is_departure: last & DEPARTURE_FLAG != 0 }
    }
}

/// The latest arrival of each name.
pub(crate) struct ArrivalLog(HashMap<u64, Arrival>);

impl ArrivalLog {
    pub fn load(mailbox: &Mailbox, state: State) -> Self {
        let bytes = mailbox.read_cache(&format_log_name(state));
        let mut arrivals: Vec<_> = record_log::decode(&bytes).map(Arrival::decode).collect();
        // A consumer appends in batches, so an arrival can follow a later one of the same name.
        arrivals.sort_by_key(|arrival| arrival.time);
        Self(arrivals.into_iter().map(|arrival| (arrival.name_hash, arrival)).collect())
    }

    pub fn get(&self, name: &str) -> Option<Arrival> {
        self.0.get(&hash_name(name)).copied().filter(|arrival| !arrival.is_departure)
    }

    /// Returns the number of records that the log then has, or `None` after an error.
    pub fn append(mailbox: &Mailbox, state: State, arrivals: &[Arrival]) -> Option<usize> {
        let records = arrivals.iter().copied().map(Arrival::encode);
        record_log::append(mailbox, &mailbox.work_path(&format_log_name(state)), records).ok()
    }

    pub fn replace(mailbox: &Mailbox, state: State, arrivals: impl Iterator<Item = Arrival>) {
        let bytes = record_log::encode(arrivals.map(Arrival::encode));
        mailbox.write_cache(&format_log_name(state), &bytes);
    }
}

fn hash_name(name: &str) -> u64 {
    xxh3_64(file_name::strip_staging_suffix(name).as_bytes())
}

fn format_log_name(state: State) -> String {
    format!("{state}.arrivals")
}
