//! `status --mine`.

use serde_json::json;

use crate::harness::client::Client;
use crate::support::TestEnv;

const MAX_BRIEFING_BYTES: usize = 2000;

/// Gives bob `count` items with `text` in each section but that of live agents.
fn create_busy_root(count: usize, text: &str) -> TestEnv {
    let env = TestEnv::with_agents(&["ann", "bob", "--queue", "jobs"]);
    for index in 0..count {
        for line in [
            format!("send --as ann --to jobs --task T-{index} '{text}'"),
            format!("send --as ann --to bob 'received {text}?'"),
            format!("send --as bob --to ann 'sent {text}?'"),
            format!("reserve --as bob 'src/{index}/{text}'"),
        ] {
            env.run_line(&line).assert_ok();
        }
    }
    env.run_line(&format!("poll --as bob --queue jobs --claim --limit {count}")).assert_ok();
    env
}

#[test]
fn briefing_has_every_section_in_text_json_and_mcp() {
    let env = create_busy_root(1, "parser");
    let [ann, mut bob] = ["ann", "bob"].map(|agent| Client::start_as(&env, agent));
    let text = env.run_line("status --as bob --mine").assert_ok().stdout;
    for expected in [
        "bob: 1 pending message\n",
        " in jobs: ",
        "T-0 in_progress at bob: parser",
        "from ann: received parser?",
        "to ann: sent parser?",
        "src/0/parser until ",
        "ann idle",
    ] {
        assert!(text.contains(expected), "{expected:?} is not in\n{text}");
    }
    assert_eq!(bob.call("status", json!({ "mine": true })), text.trim_end());
    let record = env.run_line("status --as bob --mine --json").assert_ok().records().remove(0);
    assert_eq!(record["pending"], 1);
    for key in ["claims", "tasks", "received_questions", "sent_questions", "reservations"] {
        assert_eq!(record[key].as_array().unwrap().len(), 1, "{key} in {record}");
    }
    assert_eq!(record["live_agents"], json!([{ "agent": "ann", "state": "idle" }]));
    env.run(&["done", "--as", "bob", record["claims"][0]["handle"].as_str().unwrap()]).assert_ok();
    let text = env.run_line("status --as bob --mine").assert_ok().stdout;
    assert!(!text.contains("T-0"), "{text}");
    for client in [ann, bob] {
        client.close();
    }
}

#[test]
fn busy_briefing_is_bounded_and_shows_an_item_of_each_section() {
    for text in ["word ".repeat(60), "漢".repeat(120), "\u{e0041}<".repeat(60)] {
        let env = create_busy_root(8, &text);
        let client = Client::start_as(&env, "ann");
        let briefing = env.run_line("status --as bob --mine").assert_ok().stdout;
        client.close();
        assert!(briefing.len() <= MAX_BRIEFING_BYTES, "{} bytes", briefing.len());
        assert!(briefing.contains(" more\n") && !briefing.contains('<'), "{briefing}");
        for expected in [" in jobs: ", " at bob: ", " from ann: ", " to ann: ", "src/0", "ann idle"]
        {
            assert!(briefing.contains(expected), "{expected:?} is not in\n{briefing}");
        }
    }
}

#[test]
fn briefing_requires_a_known_agent() {
    let env = TestEnv::with_agents(&["bob"]);
    assert_eq!(env.run_line("status --as bob --mine").stdout, "bob: 0 pending messages\n");
    env.run_line("status --mine").assert_exit(2);
    env.run_line("status --mine --as nobody").assert_exit(3);
}
