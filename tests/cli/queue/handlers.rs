//! `poll --exec`: exit codes, environment, replies, timeouts and signals.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::support::{
    EMPTY, create_env, fill_inbox, is_running, poll_single, read_lines, send_assignment,
    spawn_line, wait_for_pid,
};
use crate::background::BackgroundProcess;
use crate::support::{RunOutput, TestEnv, wait_until};

/// A handler whose child process runs until it is killed.
const HANGING_HANDLER: &str = "sleep 600 & echo $! > pid; wait";

#[test]
fn exec_passes_record_and_environment() {
    let env = create_env();
    let id = send_assignment(&env, "--topic BUILD --priority high");
    env.run_line("poll --as cy --queue bob --exec 'cat > record; env > env'").assert_ok();
    assert!(read_lines(&env, "record")[0].contains(r#""description":"Build""#));
    let variables = read_lines(&env, "env");
    let expected = format!(
        "AGENT=cy QUEUE=bob ATTEMPT=1 ID={id} SENDER=ann TYPE=task_assignment PRIORITY=high TOPIC=BUILD TASK_ID=T-1"
    );
    for variable in expected.split(' ') {
        assert!(variables.contains(&format!("AGENTPOST_{variable}")), "{variable}: {variables:#?}");
    }
    // The assignment, and the record of its completion.
    assert_eq!(env.list_names("bob/archive").len(), 2);
    assert_eq!(env.list_names("ann/inbox"), EMPTY);
}

#[test]
fn handler_replies_by_handle_from_any_directory() {
    let env = create_env();
    env.send("ann", "bob", "$(touch ran) `touch ran`");
    env.run_line(r#"poll --as cy --queue bob --exec 'cd /; agentpost reply "$AGENTPOST_HANDLE" hi --archive'"#).assert_ok();
    assert_eq!(env.poll_texts("ann"), ["hi"]);
    assert!(!env.directory().join("ran").exists());
}

#[test]
fn exec_retries_failing_handler_without_blocking_other_messages() {
    let env = create_env();
    send_assignment(&env, "");
    env.send("ann", "bob", "fine");
    let handler = r#"echo $AGENTPOST_TYPE $AGENTPOST_ATTEMPT >> log; echo no luck >&2; [ $AGENTPOST_TYPE = text ]"#;
    env.run(&["poll", "--as", "bob", "--exec", handler])
        .assert_exit(1)
        .assert_stderr_has("retrying in 2s");
    let mut log = read_lines(&env, "log");
    log.sort();
    assert_eq!(log, ["task_assignment 1", "task_assignment 2", "task_assignment 3", "text 1"]);
    let notification = poll_single(&env, "ann");
    assert!(
        notification["content"]["message"].as_str().unwrap().ends_with("exited with 1: no luck")
    );
}

#[test]
fn exit_65_fails_immediately_without_notification_loop() {
    let env = create_env();
    env.send("ann", "bob", "bad");
    env.run_line("poll --as bob --exec 'echo >> log; exit 65'").assert_exit(1);
    assert_eq!(read_lines(&env, "log").len(), 1);
    env.run_line("poll --as ann --exec 'exit 65'").assert_exit(1);
    assert_eq!(env.list_names("bob/inbox"), EMPTY);
}

#[test]
fn unrunnable_command_stops_worker_and_keeps_messages() {
    let env = create_env();
    fill_inbox(&env, 3);
    env.write("not-executable", "true");
    for program in ["no-such-program", "./no-such-file", "./not-executable"] {
        env.run_line(&format!("poll --as bob --jobs 2 --exec '{program} now'"))
            .assert_exit(2)
            .assert_stderr_has(program);
    }
    assert_eq!(env.list_names("bob/inbox").len(), 3);
}

#[test]
fn broken_pipe_stops_worker_and_keeps_messages() {
    let env = create_env();
    let mut worker = spawn_line(&env, "poll --as bob --wait --exec cat");
    drop(worker.child().stdout.take());
    fill_inbox(&env, 3);
    assert_eq!(worker.wait().stderr, "");
    assert_eq!(env.list_names("bob/inbox").len(), 3);
}

#[test]
fn exec_reply_sends_status_for_task_and_stdout_otherwise() {
    let env = create_env();
    send_assignment(&env, "");
    env.run_line("poll --as bob --reply --exec 'echo built'").assert_ok();
    let status = poll_single(&env, "ann");
    assert_eq!(status["content"]["status"], "completed");
    assert_eq!(status["content"]["details"], "built");
    env.run_line("poll --as ann --reply --exec 'echo never sent'").assert_ok();
    assert_eq!(env.list_names("bob/inbox"), EMPTY);

    for handler in ["true", "echo pong"] {
        env.send("ann", "bob", "ping");
        env.run(&["poll", "--as", "bob", "--reply", "--exec", handler]).assert_ok();
    }
    assert_eq!(env.poll_texts("ann"), ["pong"]);
}

#[test]
fn exec_limits_concurrent_jobs() {
    let env = create_env();
    fill_inbox(&env, 5);
    let barrier = "echo >> here; until [ $(wc -l < here) -ge 3 ]; do sleep 0.02; done";
    env.run(&["poll", "--as", "bob", "--jobs", "3", "--limit", "4", "--exec", barrier]).assert_ok();
    assert_eq!(env.poll_texts("bob"), ["4"]);
}

#[test]
fn handler_need_not_read_large_message() {
    let env = create_env();
    env.run_with_stdin(&["send", "--as", "ann", "--to", "bob", "-"], "x".repeat(500_000))
        .assert_ok();
    env.run_line("poll --as bob --exec true").assert_ok();
    assert_eq!(env.list_names("bob/archive").len(), 1);
}

#[test]
fn exec_timeout_fails_attempt_regardless_of_exit_code() {
    let env = create_env();
    env.write_root_file("config.toml", "max_attempts = 1");
    env.send("ann", "bob", "slow");
    let handler = r#"trap "exit 0" TERM; sleep 600 & wait"#;
    env.run_line(&format!("poll --as bob --exec-timeout 0.3 --exec '{handler}'"))
        .assert_exit(1)
        .assert_stderr_has("timed out after");
    assert_eq!(poll_single(&env, "ann")["type"], "error");
}

#[test]
fn signal_stops_handlers_without_counting_attempt() {
    let ignores_sigterm = format!("trap \"\" TERM; {HANGING_HANDLER}");
    for (signal, handler) in [(Signal::INT, HANGING_HANDLER), (Signal::TERM, &ignores_sigterm)] {
        let env = create_env();
        env.send("ann", "bob", "job");
        let mut worker =
            spawn_line(&env, &format!("poll --as bob --exec-timeout 1h --exec '{handler}'"));
        let pid = wait_for_pid(&env);
        worker.signal(signal);
        assert_eq!(worker.child().wait().unwrap().signal(), Some(signal.as_raw()));
        wait_until("the handler's child ends", || !is_running(&pid));
        assert_eq!(poll_single(&env, "bob")["delivery"]["attempts"], 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn detached_process_holding_stdout_does_not_block_shutdown() {
    let env = create_env();
    env.send("ann", "bob", "job");
    env.write("escape", "echo $$ > pid; while [ -e escape ]; do sleep 0.1; done");
    let mut worker = spawn_line(&env, "poll --as bob --reply --exec 'setsid sh escape & wait'");
    wait_for_pid(&env);
    worker.signal(Signal::TERM);
    wait_until("the worker ends", || worker.child().try_wait().unwrap().is_some());
    assert_eq!(env.poll_texts("bob"), ["job"]);
}

#[test]
fn killed_worker_stops_handler_and_releases_message() {
    let env = create_env();
    env.send("ann", "bob", "job");
    let first_worker = spawn_line(&env, &format!("poll --as bob --exec '{HANGING_HANDLER}'"));
    let pid = wait_for_pid(&env);
    assert_eq!(env.poll_texts("bob"), EMPTY);
    let second_worker = spawn_line(
        &env,
        "poll --as cy --queue bob --wait --interval 1h --exec 'echo $AGENTPOST_ATTEMPT'",
    );
    drop(first_worker);
    assert_eq!(second_worker.wait().assert_ok().stdout, "2\n");
    wait_until("the handler's child ends", || !is_running(&pid));
}

#[test]
fn exec_wait_times_out_and_follow_continues() {
    let env = create_env();
    env.run_line("poll --as bob --exec true --wait --timeout 0").assert_exit(4);
    let _worker = spawn_line(&env, "poll --as bob --follow --exec true");
    for count in 1..=2 {
        env.send("ann", "bob", "job");
        wait_until("the message is archived", || env.list_names("bob/archive").len() == count);
    }
}

#[test]
fn retry_rejects_message_with_running_handler() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "job");
    let script = r#"agentpost retry "$AGENTPOST_ID"; echo "retry exits $?""#;
    env.run(&["poll", "--as", "bob", "--exec", script])
        .assert_ok()
        .assert_stdout_has("retry exits 1");
    assert_eq!(env.list_names("bob/archive").len(), 1);
}

#[test]
fn command_typo_keeps_message_pending() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "job");
    for script in ["cd . && no-such-program", "X=1 no-such-program", "echo \"unclosed"] {
        env.run(&["poll", "--as", "bob", "--exec", script])
            .assert_exit(2)
            .assert_stderr_has("still pending");
        assert_eq!(env.list_names("bob/inbox").len(), 1);
    }
}

#[test]
fn exec_limit_counts_message_in_backoff() {
    let env = create_env();
    let ids = ["one", "two", "three"].map(|text| env.send("ann", "bob", text));
    let fails_once = "echo $AGENTPOST_ID; [ $AGENTPOST_ATTEMPT = 2 ]";
    let run = env.run(&["poll", "--as", "bob", "--limit", "1", "--exec", fails_once]).assert_ok();
    assert_eq!(run.stdout.lines().collect::<Vec<_>>(), [&ids[0], &ids[0]]);
    assert_eq!(env.list_names("bob/inbox").len(), 2);
}

#[test]
fn failure_of_a_runnable_command_is_a_failed_attempt() {
    for script in [
        "work () { exit 1; }; work",
        "function_only() { return 127; }; function_only 2>&1",
        "no-such-program; exit 3",
        "cd /bin && ./sh -c 'exit 127'",
        "echo 'sh: 1: word: exited with 127; word' >&2; exit 1",
        "case x in x) sh -c 'true; typo-in-the-message';; y) ;; esac",
    ] {
        let env = create_env();
        env.write_root_file("config.toml", "max_attempts = 1");
        env.send("ann", "bob", "job");
        env.run(&["poll", "--as", "bob", "--exec", script]).assert_exit(1);
        assert_eq!(poll_single(&env, "ann")["content"]["error_code"], "PROCESSING_ERROR");
    }
}

#[test]
fn missing_program_is_detected_without_its_diagnostic() {
    let env = create_env();
    env.send("ann", "bob", "job");
    for script in [
        "('no such')",
        "timeout 5 'no such'",
        "true && 'no such' 2>/dev/null",
        "if true; then cat | no\\ such; fi 2>&-",
    ] {
        env.run(&["poll", "--as", "bob", "--exec", script])
            .assert_exit(2)
            .assert_stderr_has("cannot execute no such");
        assert_eq!(poll_single(&env, "bob")["delivery"]["attempts"], 0);
    }
}

#[test]
fn syntax_error_is_reported_before_any_command_runs() {
    let env = create_env();
    env.send("ann", "bob", "job");
    env.run(&["poll", "--as", "bob", "--exec", "touch ran\nfi"])
        .assert_exit(2)
        .assert_stderr_has("syntax error");
    assert!(!env.directory().join("ran").exists());
}

/// Starts a process that, once the file `go` exists, writes to stderr and then creates `survived`.
const DAEMON_HANDLER: &str = "touch run; (while [ -e run ] && [ ! -e go ]; do sleep 0.05; done
    for n in 1 2 3; do echo late >&2; sleep 0.05; done; touch survived) >/dev/null &";

#[test]
fn background_process_outlives_later_handlers_and_the_worker() {
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let env = create_env();
        env.write_root_file("config.toml", "max_attempts = 1");
        env.write(
            "handle",
            format!("if [ -e run ]; then {HANGING_HANDLER}; else {DAEMON_HANDLER} fi"),
        );
        fill_inbox(&env, 2);
        let timeout = if signal.is_some() { "1h" } else { "2s" };
        let mut worker = spawn_line(
            &env,
            &format!("poll --as bob --exec-timeout {timeout} --exec '. ./handle'"),
        );
        let pid = wait_for_pid(&env);
        signal.into_iter().for_each(|signal| worker.signal(signal));
        worker.wait();
        wait_until("the second handler ends", || !is_running(&pid));
        env.write("go", "");
        wait_until("the server survives", || env.directory().join("survived").exists());
    }
}

#[test]
fn background_stderr_is_forwarded_while_the_worker_runs() {
    let env = create_env();
    env.send("ann", "bob", "job");
    let worker = BackgroundProcess::start(env.command(&[
        "poll",
        "--as=bob",
        "--follow",
        "--exec",
        DAEMON_HANDLER,
    ]));
    wait_until("the message is archived", || env.list_names("bob/archive").len() == 1);
    env.write("go", "");
    worker.wait_for_stderr("late\nlate\nlate\n");
}

#[test]
fn background_processes_do_not_exhaust_descriptors() {
    let env = create_env();
    fill_inbox(&env, 40);
    env.write("handle", "while [ -e handle ]; do sleep 1; done >/dev/null &");
    let script = "ulimit -n 32; exec agentpost poll --as bob --exec '. ./handle'";
    RunOutput::wait_for(env.external_command("sh").args(["-c", script]).spawn().unwrap())
        .assert_ok();
    assert_eq!(env.list_names("bob/archive").len(), 40);
}

#[test]
#[cfg(target_os = "linux")]
fn follower_survives_resource_limit_without_counting_attempt() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let env = create_env();
    let worker = BackgroundProcess::start(
        env.command_from_line("poll --as bob --follow --reply --exec 'echo $AGENTPOST_ATTEMPT'"),
    );
    env.send("ann", "bob", "first");
    wait_until("the message is archived", || env.list_names("bob/archive").len() == 1);
    let list_descriptors = || {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", worker.child.id())).unwrap();
        Vec::from_iter(entries.flatten().flat_map(|entry| entry.path().read_link()))
    };
    wait_until("the worker watches the inbox", || {
        list_descriptors().contains(&"anon_inode:inotify".into())
    });
    // Unlike RLIMIT_NPROC, this limit applies to the superuser. Four descriptors allow a scan.
    let (pid, original) = (Some(Pid::from_child(&worker.child)), getrlimit(Resource::Nofile));
    let lowered = Rlimit { current: Some(list_descriptors().len() as u64 + 4), ..original };
    prlimit(pid, Resource::Nofile, lowered).unwrap();
    env.send("ann", "bob", "second");
    worker.wait_for_stderr("will retry");
    prlimit(pid, Resource::Nofile, original).unwrap();
    wait_until("the message is archived", || env.list_names("bob/archive").len() == 2);
    assert_eq!(env.poll_texts("ann"), ["1", "1"]);
}
