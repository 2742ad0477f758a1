//! The wake budget, and which messages wake an agent.

use std::fs::File;
use std::process::Child;

use serde_json::{Value, json};

use super::events::CLAUDE;
use crate::support::{RunOutput, TestEnv, merge_fields, wait_until};

const AGENTS: [&str; 3] = ["ann", "bob", "cy"];

fn create_env(max_wakes: usize) -> TestEnv {
    let env = TestEnv::with_agents(&AGENTS);
    env.write_root_file("config.toml", format!("max_wakes_per_hour = {max_wakes}"));
    env.write("stop.json", CLAUDE.build_event(&env, "Stop").to_string());
    env
}

fn start_waiter(env: &TestEnv, agent: &str) -> Child {
    let event = File::open(env.directory().join("stop.json")).unwrap();
    env.command(&["hook", "claude", "--as", agent, "--wake"]).stdin(event).spawn().unwrap()
}

fn submit_prompt(env: &TestEnv, agent: &str, prompt: &str) {
    let event =
        merge_fields(CLAUDE.build_event(env, "UserPromptSubmit"), json!({ "prompt": prompt }));
    env.run_with_stdin(&["hook", "claude", "--as", agent], event.to_string()).assert_ok();
}

fn list_spent_agents(env: &TestEnv) -> Vec<Value> {
    let records = env.run_line("status --json").assert_ok().records();
    let spent = records.iter().filter(|record| record["concern"] == "wake-budget-spent");
    spent.map(|record| record["agent"].clone()).collect()
}

/// Ends `waiter` by starting its successor, and asserts that it has woken nobody.
fn assert_no_wake(env: &TestEnv, agent: &str, mut waiter: Child) {
    wait_until("the waiter registers", || {
        env.list_names(&format!("{agent}/.work")).iter().any(|name| name.ends_with(".heard"))
    });
    let mut successors = Vec::new();
    wait_until("the waiter is replaced", || {
        successors.push(start_waiter(env, agent));
        std::thread::sleep(std::time::Duration::from_millis(500));
        waiter.try_wait().unwrap().is_some()
    });
    assert_eq!(RunOutput::wait_for(waiter).assert_ok().stderr, "");
    for mut successor in successors {
        successor.kill().unwrap();
        assert_ne!(RunOutput::wait_for(successor).code, Some(2));
    }
}

#[test]
fn loop_of_three_agents_stops_at_the_budget_with_every_message_delivered() {
    const MAX_WAKES: usize = 4;
    let env = create_env(MAX_WAKES);
    env.send("cy", "ann", "0");
    for turn in 0..MAX_WAKES * AGENTS.len() {
        let [agent, next] = [turn, turn + 1].map(|index| AGENTS[index % AGENTS.len()]);
        let notification = RunOutput::wait_for(start_waiter(&env, agent)).assert_exit(2).stderr;
        // The harness passes the wake on as a prompt, which must not restore the budget.
        submit_prompt(&env, agent, &notification);
        assert_eq!(env.poll_texts(agent), [turn.to_string()]);
        env.run(&["poll", "--as", agent, "--archive"]).assert_ok();
        env.send(agent, next, &(turn + 1).to_string());
    }
    assert_no_wake(&env, "ann", start_waiter(&env, "ann"));
    assert_eq!(env.poll_texts("ann"), ["12"]);
    assert_eq!(list_spent_agents(&env), AGENTS);

    submit_prompt(&env, "ann", "Carry on");
    assert_eq!(list_spent_agents(&env), ["bob", "cy"]);
    env.send("cy", "ann", "13");
    RunOutput::wait_for(start_waiter(&env, "ann")).assert_exit(2);
}

#[test]
fn acks_and_low_priorities_wake_nobody() {
    let env = create_env(20);
    for options in
        ["--type ack", "--priority low Later", "--priority info FYI", "'[ACK] T-1 - RECEIVED'"]
    {
        env.run_line(&format!("send --as ann --to bob {options}")).assert_ok();
    }
    assert_no_wake(&env, "bob", start_waiter(&env, "bob"));
    env.send("ann", "bob", "Now");
    RunOutput::wait_for(start_waiter(&env, "bob"))
        .assert_exit(2)
        .assert_stderr_has("5 new messages");
}
