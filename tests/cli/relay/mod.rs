//! The relay. Tests that need `nats-server` are ignored by default; `.ci/relay` runs them.

mod delivery;
mod node;
mod offline;
mod outages;
mod plan;
mod security;
mod server;
mod server_limits;
mod version_0_1;
