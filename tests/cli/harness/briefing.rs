//! The briefing that a hook adds at the start of a session.

use super::events::{ALL, CLAUDE, COPILOT};
use crate::support::TestEnv;

const HEADER: &str = "agentpost: current state.";

#[test]
fn session_start_adds_briefing_after_messages() {
    for harness in ALL {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        assert_eq!(harness.read_context(&env, harness.start), "");
        env.run_line("reserve --as bob src").assert_ok();
        assert_eq!(harness.read_context(&env, harness.work[0]), "");
        assert!(harness.read_context(&env, harness.start).starts_with(HEADER));

        env.send("ann", "bob", "Pending");
        let text = harness.read_context(&env, harness.start);
        let (messages, briefing) = text.split_once(&format!("\n{HEADER}")).unwrap();
        assert!(messages.contains("Pending"), "{text}");
        assert!(briefing.contains("Your reservations:\n  src until"), "{text}");
        assert_eq!(harness.read_context(&env, harness.work[0]), "");
    }
}

#[test]
fn briefing_follows_compaction() {
    let env = TestEnv::with_agents(&["bob"]);
    env.run_line("reserve --as bob src").assert_ok();
    COPILOT.run_hook(&env, "PreCompact");
    assert!(COPILOT.read_context(&env, "PostToolUse").starts_with(HEADER));
}

#[test]
fn briefing_that_does_not_fit_moves_to_next_hook() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    for _ in 0..8 {
        env.send("ann", "bob", &"x".repeat(1000));
    }
    let announcement = CLAUDE.read_context(&env, "SessionStart");
    let paths = Vec::from_iter((0..200).map(|index| format!("{index}.rs"))).join(" ");
    env.run_line(&format!("reserve --as bob {paths}")).assert_ok();
    assert_eq!(CLAUDE.read_context(&env, "SessionStart"), announcement);
    let briefing = CLAUDE.read_context(&env, "UserPromptSubmit");
    assert!(briefing.starts_with(HEADER) && briefing.ends_with("more"), "{briefing}");
    assert!(briefing.len() <= 2000, "{}", briefing.len());
}
