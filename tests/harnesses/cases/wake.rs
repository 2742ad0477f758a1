//! The case that every harness with `--wake` must pass.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::shared::NOTIFICATION;
use crate::model::{Request, Response};
use crate::process::{find_agentpost_processes, wait_for, wait_until};
use crate::project::{MAIN_CHECKOUT, Project, ROOT};
use crate::terminal::Terminal;

pub fn run_setup(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker --queue jobs --create --wake");
    fs::write(format!("{ROOT}/config.toml"), "max_wakes_per_hour = 1").unwrap();
}

/// Wakes the agent with a message and with a job, and kills the harness. Returns the first wake.
pub fn assert_wakes_within_budget(project: &Project, terminal: &Terminal) -> Request {
    let is_budget_spent =
        || project.run_agentpost(MAIN_CHECKOUT, "status --json").contains("wake-budget-spent");
    terminal.run_turn("first-prompt", "first-response");
    let waiter_id = wait_for_waiter(None);

    project.send_message("worker", "while-idle");
    let first_wake = terminal.wait_for_request();
    first_wake.assert_count(NOTIFICATION, 1).respond(Response::Text("second-response"));
    let waiter_id = wait_for_waiter(Some(waiter_id));
    assert!(is_budget_spent(), "the wake has restored the budget");

    terminal.run_turn("second-prompt", "third-response").assert_count("while-idle", 1);
    let waiter_id = wait_for_waiter(Some(waiter_id));
    assert!(!is_budget_spent(), "the prompt has not restored the budget");

    project.send_message("jobs", "job-body");
    let request = terminal.wait_for_request();
    request.assert_contains("1 job pending in jobs").assert_count("job-body", 0);
    request.assert_count(NOTIFICATION, 1).respond(Response::Text("fourth-response"));
    wait_for_waiter(Some(waiter_id));

    kill_process(Pid::from_raw(terminal.get_process_id()).unwrap(), Signal::KILL).unwrap();
    wait_until("the waiter to exit", || find_agentpost_processes("--wake").is_empty());
    first_wake
}

/// Returns the process id of the only waiter, once it is not `previous_id`.
pub fn wait_for_waiter(previous_id: Option<u32>) -> u32 {
    wait_for("exactly one new waiter", || match find_agentpost_processes("--wake")[..] {
        [id] if Some(id) != previous_id => Some(id),
        _ => None,
    })
}
