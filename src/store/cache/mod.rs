//! Files in `.work/` whose loss costs time or precision, but never a message.

pub(crate) mod arrivals;
pub(crate) mod order;
pub(crate) mod recent_set;
pub(crate) mod record_log;
pub(crate) mod sent_index;
pub(crate) mod word_map;
