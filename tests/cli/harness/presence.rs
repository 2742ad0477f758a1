//! The state that hooks give an agent in `status`.

use serde_json::{Value, json};

use super::events::{ALL, CLAUDE};
use super::waiter::start_default_waiter;
use crate::support::{RunOutput, TestEnv};

fn read_state(env: &TestEnv) -> Value {
    let records = env.run_line("status --json").records();
    records.into_iter().find(|record| record["agent"] == "bob").unwrap()["state"].take()
}

#[test]
fn agent_is_working_during_turn_and_idle_after_it() {
    for harness in ALL {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        assert_eq!(read_state(&env), "offline");
        for (event, expected) in
            [(harness.start, "idle"), (harness.work[0], "working"), (harness.stop, "idle")]
        {
            harness.run_hook(&env, event);
            assert_eq!(read_state(&env), expected, "{} {event}", harness.name);
        }
        env.send("ann", "bob", "Blocks the stop");
        harness.run_hook(&env, harness.stop);
        assert_eq!(read_state(&env), "working", "{}", harness.name);
    }
}

#[test]
fn compaction_and_subagent_keep_state() {
    let env = TestEnv::with_agents(&["bob"]);
    CLAUDE.run_hook(&env, "UserPromptSubmit");
    CLAUDE.run_hook_with(&env, "SessionStart", json!({ "source": "compact" }));
    CLAUDE.run_hook_with(&env, "Stop", json!({ "agent_id": "a1" }));
    assert_eq!(read_state(&env), "working");
}

#[test]
fn agent_is_idle_while_its_waiter_runs() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut waiter = start_default_waiter(&env);
    assert_eq!(read_state(&env), "idle");
    waiter.kill().unwrap();
    waiter.wait().unwrap();
    assert_eq!(read_state(&env), "offline");

    let waiter = start_default_waiter(&env);
    env.send("ann", "bob", "Wakes the agent");
    RunOutput::wait_for(waiter).assert_exit(2);
    assert_eq!(read_state(&env), "working");
}
