//! A lead in one root, with its queue and its workers in another.

use super::node::{Node, format_url_setting};
use super::server::{MAX_PAYLOAD_SETTING, Server};
use crate::background::BackgroundProcess;
use crate::plan::support::*;
use crate::queue::support::{EMPTY, claim_one, is_running, run_send, wait_for_pid};
use crate::support::wait_until;

struct Cluster {
    lead: Node,
    workers: Node,
    _relays: [BackgroundProcess; 2],
    _server: Server,
}

impl Cluster {
    fn start() -> Self {
        let server = Server::start(MAX_PAYLOAD_SETTING);
        let url = format_url_setting([&server]);
        let settings = format!("{url}\n[agents.jobs]\nqueue = true");
        let lead = Node::new(&["lead"], &["w1", "w2", "jobs"], &settings);
        let workers = Node::new(&["w1", "w2", "--queue", "jobs"], &["lead"], &url);
        let _relays = [lead.start_connected_relay(), workers.start_connected_relay()];
        Self { lead, workers, _relays, _server: server }
    }

    #[track_caller]
    fn wait_for_boards(&self, expected: &[&str]) {
        wait_until("the boards agree", || {
            read_board(&self.lead) == expected && read_board(&self.workers) == expected
        });
    }
}

#[test]
#[ignore = "needs nats-server"]
fn relay_carries_plan_and_its_results() {
    let cluster @ Cluster { lead, workers, .. } = &Cluster::start();
    let delayed = format!("D --at {FAR_FUTURE}");
    for task in ["C --after B", "B --after A", "A", &delayed] {
        assign_task(lead, task);
    }
    lead.wait_until_sent("lead");
    assert_eq!(workers.count_files("jobs/inbox"), 1);
    lead.run_line("tasks").assert_stdout_has("waits for B");

    let run = workers.run_line("poll --as w1 --queue jobs --exec 'echo $AGENTPOST_TASK_ID'");
    assert_eq!(run.assert_ok().stdout, "A\nB\nC\n");
    lead.run_line(&format!("tasks A B C --wait {NO_RESCAN}")).assert_ok();
    cluster.wait_for_boards(&[
        "C w1 completed",
        "B w1 completed",
        "A w1 completed",
        "D jobs pending",
    ]);
    assert_eq!(lead.poll_texts("lead"), EMPTY);

    let receipts = query_records(lead, "send --as lead --to all Thanks");
    assert_eq!(extract_strings(&receipts, "/recipient"), ["w1", "w2"]);
}

#[test]
#[ignore = "needs nats-server"]
fn relay_carries_cancellation_and_replacement() {
    let Cluster { lead, workers, .. } = &Cluster::start();
    let [_, _, id] = ["A", "B --after A", "C"].map(|task| assign_task(lead, task));
    lead.wait_until_sent("lead");
    assert_eq!(query_records(lead, "cancel --as lead B")[0]["status"], "requested");
    run_send(lead, &format!("send --as lead --replaces {id} Corrected"));
    lead.wait_until_sent("lead");

    let run =
        workers.run_line("poll --as w1 --queue jobs --exec 'grep -o -e Corrected -e \\\"A\\\"'");
    assert_eq!(run.assert_ok().stdout, "\"A\"\nCorrected\n");
    let expected = ["A w1 completed", "B jobs cancelled", "C w1 completed"];
    assert_eq!(read_board(workers), expected);
    wait_until("the results arrive", || read_board(lead) == expected);
}

#[test]
#[ignore = "needs nats-server"]
fn relayed_cancellation_terminates_handler() {
    let Cluster { lead, workers, .. } = &Cluster::start();
    assign_task(lead, "A");
    let line = "poll --as w1 --queue jobs --wait --exec 'echo $$ >pid; exec sleep 600'";
    let mut worker = start_background(workers, line);
    let pid = wait_for_pid(workers);
    lead.run_line("cancel --as lead A").assert_ok();
    assert_eq!(worker.wait_for_exit(), Some(0));
    assert!(!is_running(&pid));
    for node in [lead, workers] {
        assert_eq!(query_records(node, "tasks")[0]["status"], "cancelled");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn relayed_reply_reaches_worker() {
    let cluster @ Cluster { lead, workers, .. } = &Cluster::start();
    let id = assign_task(lead, "A");
    let claim = claim_one(workers, "--as w1 --queue jobs --wait");
    lead.run_line(&format!("reply --as lead {id} 'Use TOML'")).assert_ok();
    assert_eq!(workers.receive("w1")["content"]["text"], "Use TOML");
    assert_eq!(list_offered(workers), EMPTY);
    workers.run_line(&format!("done --as w1 {claim}")).assert_ok();
    cluster.wait_for_boards(&["A w1 completed"]);
}

#[test]
fn queued_cancellation_has_priority_of_its_target() {
    let node = Node::new(&["lead"], &["jobs"], "url = \"nats://127.0.0.1:1\"");
    assign_task(&node, "A --priority low");
    node.run_line("cancel --as lead A").assert_ok();
    // The relay publishes by priority, so a higher one would arrive before the assignment.
    let queued = query_records(&node, "list --state outbox");
    assert_eq!(extract_strings(&queued, "/priority"), ["low", "low"]);
}

#[test]
fn remote_task_cannot_depend_on_local_task() {
    let node = Node::new(&["lead", "w1"], &["jobs"], "url = \"nats://127.0.0.1:1\"");
    run_send(&node, "send --as lead --to w1 --task A work");
    assert_error(&node, "send --as lead --to jobs --task B --after A work", 1, "invalid-message");
    assert_eq!(node.count_files("lead/outbox"), 0);
}
