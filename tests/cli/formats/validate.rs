//! `validate`: file selection, output and exit codes.

use insta::assert_snapshot;
use serde_json::json;

use super::envelope_with_field;
use crate::support::{RunOutput, TestEnv, create_fifo, envelope};

fn create_mixed_fixture() -> TestEnv {
    let env = TestEnv::empty();
    env.write("mail/good.json", envelope(1, "hello").to_string());
    env.write("mail/notes.md", "not looked at");
    env.write("mail/bad/comment.json", "{\n  // to do\n}\n");
    env.write("mail/bad/time.json", envelope_with_field("timestamp", "{{now}}"));
    env
}

#[test]
fn validate_prints_source_line_of_each_problem() {
    assert_snapshot!(create_mixed_fixture().run_line("validate mail"));
}

#[test]
fn validate_json_prints_record_per_message() {
    assert_snapshot!(create_mixed_fixture().run_line("validate mail --json"));
}

#[test]
fn validate_exclude_accepts_name_directory_or_glob() {
    for pattern in ["bad", "./mail/bad/", "bad/**", "{time,comment}.json"] {
        let run = create_mixed_fixture().run(&["validate", "mail", "--exclude", pattern]);
        run.assert_ok().assert_stdout_has("1 valid, 0 flawed, 0 unreadable; 3 files skipped");
    }
}

#[test]
fn validate_expect_invalid_requires_every_file_to_fail() {
    create_mixed_fixture()
        .run_line("validate mail/bad --expect-invalid")
        .assert_ok()
        .assert_stdout_has("2 files failed as expected");
    create_mixed_fixture()
        .run_line("validate mail --expect-invalid")
        .assert_exit(1)
        .assert_stdout_has("mail/good.json");
}

#[test]
fn validate_strict_fails_on_warning() {
    let env = TestEnv::empty();
    env.write("a.json", envelope_with_field("type", "deploy"));
    env.run_line("validate a.json").assert_ok().assert_stdout_has("warning[unknown-type]");
    env.run_line("validate a.json --strict").assert_exit(1).assert_stdout_has("failed:");
}

#[test]
fn validate_fails_on_missing_input() {
    let env = create_mixed_fixture();
    env.run_line("validate mail --exclude '*.json'").assert_exit(3).assert_stderr_has("no files");
    env.run_line("validate mail/good.json gone.json")
        .assert_exit(3)
        .assert_stdout_has("failed:")
        .assert_stdout_has("1 path not read");
}

#[test]
fn validate_text_format_selects_txt_files() {
    let env = create_mixed_fixture();
    env.write("mail/log.txt", "@ann → @bob: one\n@bob → @ann two\n");
    let run = env.run_line("validate mail --format arrow --lines").assert_exit(1);
    run.assert_stdout_has("mail/log.txt:2:13").assert_stdout_has("2 messages in 1 file");
}

#[test]
fn validate_enforces_custom_schemas_and_skips_schema_files() {
    let env = TestEnv::empty();
    env.write("types/deploy.json", json!({ "required": ["host"] }).to_string());
    env.write("a.json", envelope_with_field("type", "deploy"));
    assert_snapshot!(env.run_line("validate . --schemas types"));
    env.run_line("validate types --schemas types").assert_exit(3);
}

#[test]
fn validate_aborts_on_invalid_schema() {
    let env = create_mixed_fixture();
    env.write("types/deploy.json", "{\n// later\n}");
    env.run_line("validate mail --schemas types")
        .assert_exit(2)
        .assert_stderr_has("line 2: JSON has no comments");
    env.write("types/deploy.json", r#"{"type": "thing"}"#);
    env.run_line("validate mail --schemas types")
        .assert_exit(2)
        .assert_stderr_has("deploy.json is not a usable schema");
}

#[test]
fn schema_prints_format_or_type_schema() {
    let env = TestEnv::empty();
    assert_snapshot!(env.run_line("schema task_status"));
    let schema = &env.run_line("schema Envelope --json").assert_ok().records()[0];
    assert!(jsonschema::is_valid(schema, &envelope(1, "hello")));
    assert!(!jsonschema::is_valid(schema, &json!({})));
    env.run_line("schema arrow").assert_exit(2).assert_stderr_has("mailbox");
}

#[test]
fn validate_finds_symlink_and_corrupt_file_in_large_directory() {
    let env = TestEnv::empty();
    for number in 0..200 {
        env.write(&format!("mail/{number:03}.json"), envelope(number, "fine").to_string());
    }
    let outside = env.write("outside.json", "{");
    std::os::unix::fs::symlink(outside, env.directory().join("mail/010-link.json")).unwrap();
    env.write("mail/020/deeper.json", "{");
    let run = env
        .run_line("validate mail")
        .assert_exit(1)
        .assert_stdout_has("200 valid, 0 flawed, 2 unreadable");
    run.assert_stdout_has("mail/010-link.json").assert_stdout_has("mail/020/deeper.json");
}

#[test]
fn validate_reports_paths_in_argument_order() {
    let env = TestEnv::empty();
    let (small, large) =
        (envelope_with_field("subject", "s"), envelope_with_field("subject", "s".repeat(9000)));
    let mut paths: Vec<String> = (0..200).map(|number| format!("in/{number}.json")).collect();
    for (number, path) in paths.iter().enumerate() {
        env.write(path, if number % 50 == 0 { &large } else { &small });
    }
    env.write("in/directory.json/inner.json", &small);
    let mut expected = paths.clone();
    expected.insert(100, "in/directory.json/inner.json".to_owned());
    paths.splice(100..100, ["in/gone.json", "in/directory.json"].map(String::from));

    let arguments = ["validate", "--json"].into_iter().chain(paths.iter().map(String::as_str));
    let run = env
        .run(&arguments.collect::<Vec<_>>())
        .assert_exit(3)
        .assert_stderr_has("no such file: in/gone.json");
    let records = run.assert_stderr_has("201 valid").records();
    assert!(records.iter().map(|record| record["path"].as_str().unwrap()).eq(&expected));
}

#[test]
fn validate_accepts_interleaved_options_and_paths() {
    let env = TestEnv::empty();
    for name in ["a", "b", "c", "-d"] {
        env.write(&format!("{name}.json"), envelope_with_field("subject", name));
    }
    for arguments in [
        "--exclude b.json a.json b.json c.json ./-d.json",
        "a.json b.json c.json ./-d.json --exclude b.json",
        "a.json --exclude b.json -- -d.json b.json c.json",
    ] {
        env.run_line(&format!("validate {arguments}"))
            .assert_ok()
            .assert_stdout_has("in 3 files")
            .assert_stdout_has("1 file skipped");
    }
}

#[test]
fn validate_handles_fifo_and_double_slash_among_many_paths() {
    let (env, good) = (TestEnv::empty(), envelope_with_field("subject", "s"));
    let mut paths: Vec<String> = (0..100).map(|number| format!("in/{number}.json")).collect();
    paths.iter().for_each(|path| drop(env.write(path, &good)));
    let first = env.write("in/0.json", &good);
    let pipe = first.with_file_name("pipe.json");
    create_fifo(&pipe);
    // The suffix after `in/` is an existing absolute path, but the whole path does not exist.
    let double_slash_path = format!("in/{}", first.display());
    paths.splice(1..1, ["in/pipe.json".to_owned(), double_slash_path]);

    let writer = std::thread::spawn(move || std::fs::write(pipe, good));
    let arguments = ["validate"].into_iter().chain(paths.iter().map(String::as_str));
    env.run(&arguments.collect::<Vec<_>>())
        .assert_exit(3)
        .assert_stdout_has("101 valid")
        .assert_stdout_has("1 path not read");
    writer.join().unwrap().unwrap();
}

#[test]
fn validate_reports_every_unchecked_path() {
    let env = TestEnv::empty();
    env.write("good/a.json", envelope(1, "Fine").to_string());
    env.write("moved/notes.txt", "");
    env.run_line("validate good moved").assert_ok().assert_stderr_has("no files to read in moved");
    env.run_line("validate good gone --report junit")
        .assert_exit(3)
        .assert_stdout_has(r#"tests="2" failures="1""#);
    env.run_line("validate gone --report junit")
        .assert_exit(3)
        .assert_stdout_has(r#"tests="1" failures="1""#);
    env.run_line("validate good gone --report github")
        .assert_exit(3)
        .assert_stdout_has("::error file=gone,");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("nowhere", env.directory().join("good/b.json")).unwrap();
        env.run_line("validate good").assert_exit(5).assert_stdout_has("good/b.json");
    }
}

#[test]
fn validate_ignores_missing_root_from_environment() {
    let env = TestEnv::empty();
    env.write("a.json", envelope(1, "Fine").to_string());
    RunOutput::wait_for(
        env.command_from_line("validate a.json").env("AGENTPOST_ROOT", "later").spawn().unwrap(),
    )
    .assert_ok();
    env.run_line("validate a.json --root later").assert_exit(3);
}

#[test]
fn validate_accepts_mailbox_file_only_if_deliverable() {
    let [one, two] = [1, 2].map(|number| envelope(number, "hello"));
    for (name, text, delivered_count) in [
        ("two.jsonl", format!("{one}\n{two}\n"), 0),
        ("two.json", format!("[{one},{two}]"), 0),
        ("one.json", format!("[{one}]"), 0),
        ("one.jsonl", format!("{one}\n"), 1),
    ] {
        for directory in ["bob/inbox", "ann/outbox"] {
            let env = TestEnv::with_agents(&["ann", "bob"]);
            env.write_aged_root_file(&format!("{directory}/{name}"), &text);
            let run = env.run_line("validate .agentpost").assert_exit(1 - delivered_count);
            assert!(!run.stdout.contains("*.jsonl"), "{run}");
            let mut inside = env.command(&["validate", name]);
            RunOutput::wait_for(inside.current_dir(env.path(directory)).spawn().unwrap())
                .assert_exit(1 - delivered_count);
            assert_eq!(env.poll("bob").len() as i32, delivered_count, "{directory}/{name}");
            env.write(name, &text);
            env.run(&["validate", name]).assert_ok();
        }
    }
}
