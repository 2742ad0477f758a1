//! Runs the real agent harnesses against a scripted model, and asserts on the model's requests.
//! `.ci/harnesses` installs them and runs these tests.
//!
//! To add a harness, pin it in `.ci/package.json`, describe it in `adapters/`, and declare its tests
//! in `cases/`. If its model API is new, add that to `model/`.

#![cfg(target_os = "linux")]

mod adapters;
mod cases;
mod isolation;
mod model;
mod process;
mod project;
mod session;
mod terminal;
