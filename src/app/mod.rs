//! What every front end shares: global options, errors, input, signals and threads.

pub mod compose;
pub mod context;
pub mod duration;
pub mod environment;
pub mod error;
pub mod input;
pub mod paths;
pub mod replace;
pub mod schemas;
pub mod signals;
pub mod stop_condition;
pub mod threads;
