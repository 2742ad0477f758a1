//! Presence, profiles, briefings, reservations and compact listings.

mod agents;
mod briefing;
mod commit_check;
mod listing;
mod paths;
mod presence;
mod reservations;
mod support;
