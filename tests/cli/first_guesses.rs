//! A common wrong guess gets an error whose hint is the right command line.

use crate::support::TestEnv;

#[test]
fn hint_is_a_command_line_that_works() {
    let cases = [
        ("inbox --as bob", "poll --as bob"),
        ("inbox bob", "poll --as bob"),
        ("--as bob recv", "--as bob poll"),
        ("read --as bob", "poll --as bob"),
        ("read ID", "show ID"),
        ("check --as bob", "poll --as bob"),
        ("who", "status"),
        ("agents", "status"),
        ("whoami", "status"),
        ("claim jobs --as bob", "poll --claim --queue jobs --as bob"),
        ("ack ID --as bob", "archive ID --as bob"),
        ("thread ID", "list --thread ID"),
        ("send --as ann bob hello", "send --as ann --to bob hello"),
        ("send --as ann --ack bob hello there", "send --as ann --ack --to bob 'hello there'"),
        ("send --as ann --to bob -m hello", "send --as ann --to bob hello"),
        ("send --as ann bob --message=hello", "send --as ann --to bob hello"),
        ("reply --as bob ID -m '- yes'", "reply --as bob -- ID '- yes'"),
        ("send --as bob --to ann --reply-to ID yes", "reply --as bob ID yes"),
        ("archive --as bob --all", "poll --as bob --archive --limit all"),
        ("list bob", "list --as bob"),
    ];
    for (guess, expected) in cases {
        let env = TestEnv::with_agents(&["ann", "bob", "jobs"]);
        let id = env.send("ann", "bob", "Hello");
        let [guess, expected] = [guess, expected].map(|line| line.replace("ID", &id));
        env.run_line(&guess)
            .assert_exit(2)
            .assert_stderr_has(&format!("hint: run: agentpost {expected}\n"));
        assert_eq!((env.poll_texts("bob"), env.poll("ann").len()), (vec!["Hello".to_owned()], 0));
        env.run_line(&expected).assert_ok();
    }
}

#[test]
fn hint_is_json_with_the_json_flag() {
    let run = TestEnv::empty().run_line("who --json").assert_exit(2);
    let error: serde_json::Value = serde_json::from_str(&run.stderr).unwrap();
    assert_eq!(error["error"]["hint"], "run: agentpost status --json");
}

#[test]
fn guesses_that_would_miss_the_board_name_the_right_form() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.run_line("send --as ann --to bob --set status=blocked Why")
        .assert_exit(1)
        .assert_stderr_has("[BLOCKED]");
    assert!(env.poll("bob").is_empty());
    env.run_line("send --as ann --to bob --type task Work")
        .assert_ok()
        .assert_stderr_has("--task ID");
}

#[test]
fn short_help_omits_rare_options() {
    let env = TestEnv::empty();
    for option in ["--no-sync", "--interval", "--schemas"] {
        assert!(!env.run_line("send -h").assert_ok().stdout.contains(option));
        env.run_line("send --help").assert_ok().assert_stdout_has(option);
    }
}
