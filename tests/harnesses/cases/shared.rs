//! The cases that every harness must pass.

use std::fs;

use serde_json::{Value, json};

use crate::isolation::AGENTPOST;
use crate::model::Response;
use crate::project::{MAIN_CHECKOUT, Project, WORKTREE};
use crate::session::Session;

/// What a blocked stop or a wake tells `worker` about one message.
pub const NOTIFICATION: &str = "1 new message for worker. `agentpost poll --as worker` prints";
pub const SANDBOX_HINT: &str = "use the agentpost MCP tools, or start the harness with --add-dir";

pub fn announces_messages_during_turn(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.send_message("worker", "before-start");
    let mut session = Session::start(project, MAIN_CHECKOUT);
    session.request.assert_count("before-start", 1).assert_count("agent's name is worker", 1);

    project.send_message("worker", "before-success");
    session
        .run_shell("echo $((111 * 111))")
        .assert_contains("12321")
        .assert_count("before-success", 1);

    project.send_message("worker", "before-failure");
    session
        .run_shell("ls /missing")
        .assert_contains("cannot access")
        .assert_count("before-failure", 1);

    project.send_message("worker", "before-stop");
    let request = session.respond(Response::Text("finished"));
    request.assert_contains(NOTIFICATION);
    for text in ["before-start", "before-success", "before-failure"] {
        request.assert_count(text, 1);
    }
    session.run_shell("agentpost poll --as worker | tr a-z A-Z").assert_contains("BEFORE-STOP");
    session.finish();
}

/// A harness can drop a hook's context or skip the hook when a tool returns an error.
pub fn announces_message_after_tool_error(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut session = Session::start(project, MAIN_CHECKOUT);
    project.send_message("worker", "before-error");
    session.call_mcp_tool("archive", json!({ "handles": ["deadbeef"] })).assert_contains("error (");
    session.run_shell("true").assert_count("before-error", 1);
    session.finish();
}

pub fn sends_from_main_checkout(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    assert_worker_sends(project, Session::start(project, MAIN_CHECKOUT));
}

pub fn sends_from_worktree_after_setup(project: &Project) {
    project.add_worktree();
    project.run_setup(WORKTREE, "--as worker");
    project.send_message("worker", "before-start");
    let session = Session::start(project, WORKTREE);
    session.request.assert_contains("before-start");
    assert_worker_sends(project, session);
}

/// Committed settings do not make the root writable in a sandbox.
pub fn sends_from_worktree_with_committed_settings(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "");
    project.add_worktree();
    project.send_message("worker", "before-start");
    let mut command = project.build_headless_command(WORKTREE);
    let mut session = Session::spawn(project, command.env("AGENTPOST_AGENT", "worker"));
    session.request.assert_count("before-start", 1);
    session.call_mcp_tool("send", json!({ "to": "lead", "text": "mcp" }));
    let request = session.run_shell("agentpost send --to lead shell");
    if project.adapter.has_default_sandbox {
        request.assert_contains(SANDBOX_HINT);
        assert_eq!(project.read_inbox("lead"), ["worker: mcp"]);
    } else {
        assert_eq!(project.read_inbox("lead"), ["worker: mcp", "worker: shell"]);
    }
    session.finish();
}

/// Some harnesses run the main checkout's hooks in a worktree.
pub fn worktree_has_own_default_name(project: &Project) {
    project.add_worktree();
    project.run_setup(MAIN_CHECKOUT, "--as lead");
    project.run_setup(WORKTREE, "--as worker");
    project.send_message("lead", "only-for-lead");
    project.send_message("worker", "only-for-worker");
    let mut session = Session::start(project, WORKTREE);
    let request = session.call_mcp_tool("status", json!({}));
    request.assert_contains("You are worker").assert_contains("agent's name is worker");
    request.assert_contains("only-for-worker");
    request.assert_count("name is lead", 0).assert_count("only-for-lead", 0);
    session.finish();
}

pub fn two_agents_keep_their_names(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as lead");
    project.send_message("lead", "only-for-lead");
    project.send_message("worker", "only-for-worker");
    let mut lead = Session::start(project, MAIN_CHECKOUT);
    let mut command = project.build_headless_command(MAIN_CHECKOUT);
    let mut worker = Session::spawn(project, command.env("AGENTPOST_AGENT", "worker"));

    worker.call_mcp_tool("send", json!({ "to": "lead", "text": "worker-mcp" }));
    worker.run_shell("agentpost send --to lead worker-shell");
    lead.call_mcp_tool("send", json!({ "to": "worker", "text": "lead-mcp" }));
    worker.run_shell("true");

    lead.request.assert_count("only-for-lead", 1).assert_count("only-for-worker", 0);
    lead.request.assert_count("worker-mcp", 1).assert_count("worker-shell", 1);
    worker.request.assert_count("only-for-worker", 1).assert_count("only-for-lead", 0);
    worker.request.assert_count("lead-mcp", 1).assert_count("name is lead", 0);
    assert_eq!(project.read_inbox("worker"), ["lead: lead-mcp", "lead: only-for-worker"]);
    assert_eq!(
        project.read_inbox("lead"),
        ["worker: only-for-lead", "worker: worker-mcp", "worker: worker-shell"]
    );
    lead.finish();
    worker.finish();
}

pub fn denies_edit_of_reserved_file(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.add_worktree();
    let [reserved, unreserved, distant] =
        ["reserved", "unreserved", "distant"].map(|name| format!("{MAIN_CHECKOUT}/{name}.txt"));
    project.run_agentpost(MAIN_CHECKOUT, "reserve --as lead reserved.txt --reason same-worktree");
    project.run_agentpost(WORKTREE, "reserve --as lead distant.txt --reason other-worktree");
    project.run_agentpost(MAIN_CHECKOUT, "reserve --as worker unreserved.md");
    let mut session = Session::start_with_edits(project, MAIN_CHECKOUT);
    session.request.assert_count("Your reservations:\n  unreserved.md until", 1);
    assert_eq!(project.read_state("worker"), "working");

    let request = session.write_file(&reserved, "edited");
    request.assert_contains("reserved.txt is reserved by lead").assert_contains("(same-worktree)");
    assert!(!fs::exists(&reserved).unwrap());

    fs::write(&reserved, "original\n").unwrap();
    session.replace_line(&reserved, "original", "edited").assert_count("(same-worktree)", 2);
    assert_eq!(fs::read_to_string(&reserved).unwrap(), "original\n");

    session.write_file(&unreserved, "edited").assert_count("reserved in another worktree", 0);
    assert_eq!(fs::read_to_string(&unreserved).unwrap().trim_end(), "edited");

    session.write_file(&distant, "edited").assert_count("(other-worktree)", 1);
    assert_eq!(fs::read_to_string(&distant).unwrap().trim_end(), "edited");
    session.finish();
}

/// For a harness that asks before an edit, and so refuses it in a headless run.
pub fn warning_grants_no_permission(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.add_worktree();
    project.run_agentpost(WORKTREE, "reserve --as lead new.txt --reason other-worktree");
    let (mut session, path) =
        (Session::start(project, MAIN_CHECKOUT), format!("{MAIN_CHECKOUT}/new.txt"));
    session.write_file(&path, "edited");
    assert!(!fs::exists(path).unwrap());
    session.finish();
}

/// Asserts that a patch whose second file moves to a reserved path changes no file. `model_options`
/// select a model that has `apply_patch`, and `build_arguments` takes the patch.
pub fn assert_patch_is_denied(
    project: &Project,
    model_options: &[&str],
    build_arguments: fn(&str) -> Value,
) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.run_agentpost(MAIN_CHECKOUT, "reserve --as lead src");
    fs::write(format!("{MAIN_CHECKOUT}/old.txt"), "original\n").unwrap();
    let mut command = project.build_headless_command(MAIN_CHECKOUT);
    command.args(project.adapter.allow_edit_arguments).args(model_options);
    let mut session = Session::spawn(project, &mut command);
    let patch = "*** Begin Patch\n*** Add File: new.txt\n+new\n*** Update File: old.txt\n\
                 *** Move to: src/moved.txt\n@@\n-original\n+edited\n*** End Patch\n";
    session
        .call_tool("apply_patch", build_arguments(patch))
        .assert_contains("src is reserved by lead");
    let exists = |name| fs::exists(format!("{MAIN_CHECKOUT}/{name}")).unwrap();
    assert_eq!(["new.txt", "old.txt", "src/moved.txt"].map(exists), [false, true, false]);
    session.finish();
}

/// Committed settings must not block a user who does not have agentpost.
pub fn runs_without_agentpost_installed(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    fs::remove_file(AGENTPOST).unwrap();
    let mut session = Session::start_with_edits(project, MAIN_CHECKOUT);
    session.run_shell("agentpost status; echo exit-code-$?").assert_contains("exit-code-127");
    let path = format!("{MAIN_CHECKOUT}/new.txt");
    session.write_file(&path, "edited");
    assert!(fs::exists(path).unwrap());
    session.finish();
}

/// Asserts that both an MCP tool and a shell command send as `worker`, and ends the session.
#[track_caller]
pub fn assert_worker_sends(project: &Project, mut session: Session) {
    session.call_mcp_tool("send", json!({ "to": "lead", "text": "mcp" }));
    session.run_shell("agentpost send --as worker --to lead shell");
    assert_eq!(project.read_inbox("lead"), ["worker: mcp", "worker: shell"]);
    session.finish();
}
