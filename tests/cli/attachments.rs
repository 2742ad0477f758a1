//! `--attach`, `show --save` and `show --body`, on the command line and through MCP.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::client::Client;
use crate::support::{TestEnv, create_fifo, envelope, list_tree, merge_fields};

/// The SHA-256 of `abc`, from FIPS 180.
const ABC_HASH: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn create_env() -> TestEnv {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.write("abc.txt", "abc");
    env
}

fn send_files(env: &TestEnv, flags: &str) -> String {
    env.run_line(&format!("send --as ann --to bob {flags}")).assert_ok().stdout.trim().to_owned()
}

fn read_file(env: &TestEnv, path: &str) -> Vec<u8> {
    fs::read(env.directory().join(path)).unwrap()
}

fn build_message(number: u32, name: &str) -> String {
    let attachments = json!([{ "name": name, "size": 3, "sha256": ABC_HASH }]);
    merge_fields(envelope(number, "By hand"), json!({ "attachments": attachments })).to_string()
}

#[test]
fn attachments_round_trip_and_are_stored_once() {
    let (env, binary) = (create_env(), Vec::from_iter((0..=255).cycle().take(2_500_000)));
    env.write("in/图 [1].bin", &binary);
    env.write("empty", "");
    let id = send_files(&env, "--attach abc.txt --attach 'in/图 [1].bin' --attach empty Look");
    env.run_line("send --as ann --to all --attach abc.txt --format mailbox").assert_ok();
    assert_eq!(env.list_names(".attachments").len(), 3);
    let expected = json!([{ "name": "abc.txt", "size": 3, "sha256": ABC_HASH }]);
    assert_eq!(env.poll("cy")[0]["attachments"], expected);

    let lines =
        "Look\n    attachment: abc.txt (3 bytes)\n    attachment: 图 [1].bin (2500000 bytes)";
    let polled = env.run_line("poll --as bob").assert_stdout_has(lines);
    assert!(!polled.stdout.contains(&ABC_HASH[..16]));
    for _ in 0..2 {
        let saved = env.run_line(&format!("show {id} --save out/new --json")).assert_ok();
        assert_eq!(saved.records()[0]["path"], "out/new/abc.txt");
        assert!(read_file(&env, "out/new/图 [1].bin") == binary);
        assert_eq!(read_file(&env, "out/new/empty"), b"");
        assert_eq!(list_tree(&env.directory().join("out/new")).len(), 4);
    }
}

#[test]
fn reply_and_done_attach_files_once() {
    let env = create_env();
    let id = send_files(&env, "--task T-1 Build");
    for command in ["reply --key k", "reply --key k", "done", "done"] {
        env.run_line(&format!("{command} --as bob {id} --attach abc.txt")).assert_ok();
    }
    let get_hash = |record: &Value| record["attachments"][0]["sha256"].clone();
    assert_eq!(Vec::from_iter(env.poll("ann").iter().map(get_hash)), [ABC_HASH; 2]);
}

#[test]
fn invalid_send_writes_nothing() {
    let env = create_env();
    fs::File::create(env.directory().join("large")).unwrap().set_len((64 << 20) + 1).unwrap();
    env.write("other/abc.txt", "other");
    env.write("a\\b", "");
    env.write("named.json", build_message(1, "abc.txt"));
    env.write("parent.json", build_message(2, "../x"));
    create_fifo(&env.directory().join("pipe"));
    let expected_tree = list_tree(env.directory());
    for (flags, code, expected) in [
        ("--attach abc.txt --attach large", 1, "large is larger than 64 MiB"),
        ("--attach abc.txt --attach missing", 5, "cannot read missing"),
        ("--attach other", 5, "not a regular file"),
        ("--attach pipe", 5, "not a regular file"),
        ("--attach 'a\\b'", 1, "`name` must be a file name"),
        ("--attach abc.txt --attach other/abc.txt", 1, "abc.txt is given twice"),
        ("--attach abc.txt --to zed", 3, "no agent named zed"),
        ("--file named.json", 1, "abc.txt is not in the root"),
        ("--file parent.json", 1, "`name` must be a file name"),
    ] {
        let output = env.run_line(&format!("send --as ann --to bob {flags}"));
        output.assert_exit(code).assert_stderr_has(expected);
        assert_eq!(list_tree(env.directory()), expected_tree, "{flags}");
    }
}

#[test]
fn handwritten_message_fails_until_the_root_has_its_bytes() {
    let env = create_env();
    env.write_aged_root_file("ann/outbox/x.json", build_message(1, "abc.txt"));
    env.write_aged_root_file("bob/inbox/y.json", build_message(2, "abc.txt"));
    assert!(env.poll("bob").is_empty());
    let errors = env.run_line("poll --as ann").assert_ok().stdout;
    assert_eq!(errors.matches("abc.txt is not in the root").count(), 2, "{errors}");
    env.write_root_file(&format!(".attachments/{ABC_HASH}"), "abc");
    env.run_line("retry --as ann --all-failed").assert_ok();
    assert_eq!(env.poll_texts("bob"), ["By hand"; 2]);
}

#[test]
fn failed_save_writes_nothing() {
    let env = create_env();
    env.write("first", "1");
    let id = send_files(&env, "--attach first --attach abc.txt");
    env.write_aged_root_file("bob/inbox/parent.json", build_message(1, "../x"));
    env.write("taken/abc.txt", "old");
    fs::create_dir(env.directory().join("linked")).unwrap();
    symlink("../target", env.directory().join("linked/abc.txt")).unwrap();
    let assert_rejected = |handle: &str, directory, expected| {
        let expected_tree = list_tree(env.directory());
        let output = env.run(&["show", handle, "--save", directory]);
        output.assert_exit(1).assert_stderr_has(expected);
        assert_eq!(list_tree(env.directory()), expected_tree);
    };
    assert_rejected(&id, "taken", "would overwrite");
    assert_eq!(read_file(&env, "taken/abc.txt"), b"old");
    assert_rejected(&id, "linked", "would overwrite");
    assert_rejected("parent.json", "out", "`name` must be a file name");
    let blob = env.write_root_file(&format!(".attachments/{ABC_HASH}"), "abd");
    assert_rejected(&id, "out", "does not match its SHA-256");
    send_files(&env, "--attach abc.txt");
    assert_eq!(fs::read(&blob).unwrap(), b"abc");
    fs::remove_file(blob).unwrap();
    assert_rejected(&id, "out", "is not in the root");
}

#[test]
fn validator_and_schema_agree_on_attachments() {
    let env = create_env();
    let schema = env.run_line("schema envelope").assert_ok().stdout.parse().unwrap();
    let schema = jsonschema::validator_for(&schema).unwrap();
    for (overrides, is_valid) in [
        (json!({ "name": "..é x", "size": 0 }), true),
        (json!({ "name": "é".repeat(255), "size": 67_108_864.0, "mime": "text/plain" }), true),
        (json!({ "name": "x".repeat(256) }), false),
        (json!({ "name": ".." }), false),
        (json!({ "name": "/x" }), false),
        (json!({ "name": "..\\x" }), false),
        (json!({ "name": "x\n" }), false),
        (json!({ "name": null }), false),
        (json!({ "size": 67_108_865 }), false),
        (json!({ "size": -1 }), false),
        (json!({ "size": 1.5 }), false),
        (json!({ "sha256": ABC_HASH.to_uppercase() }), false),
        (json!({ "sha256": "../config.toml" }), false),
    ] {
        let mut message: Value = build_message(1, "x").parse().unwrap();
        message["attachments"][0] = merge_fields(message["attachments"][0].take(), overrides);
        assert_eq!(schema.is_valid(&message), is_valid, "{message}");
        env.run_with_stdin(&["validate", "-"], message.to_string()).assert_exit((!is_valid).into());
    }
}

#[test]
fn show_body_prints_the_exact_text() {
    let (env, text) = (create_env(), "  one\r\n\u{1b}[1m two \n\n");
    env.write("body", text);
    for flags in ["--body-file body --subject S", "--body-file body --task T-1"] {
        let id = send_files(&env, flags);
        assert_eq!(env.run(&["show", &id, "--body"]).assert_ok().stdout, text);
        assert_eq!(
            env.run(&["show", &id, "--body", "--json"]).records(),
            [json!({ "body": text })]
        );
    }
}

#[test]
fn import_copies_attachments_from_a_root_or_its_export() {
    let env = create_env();
    let id = send_files(&env, "--attach abc.txt");
    env.run_line("import .agentpost --root direct --create").assert_ok();
    env.run_line(&format!("archive --as bob {id}")).assert_ok();
    env.run_line("prune --all --keep 0").assert_ok();
    env.write("export.jsonl", env.run_line("list --json").assert_ok().stdout);
    env.run_line("import export.jsonl --root exported --create").assert_ok();
    for root in [".agentpost", "direct", "exported"] {
        env.run_line(&format!("show {id} --root {root} --save out/{root}")).assert_ok();
        assert_eq!(read_file(&env, &format!("out/{root}/abc.txt")), b"abc");
    }
    fs::remove_dir_all(env.path(".attachments")).unwrap();
    let output = env.run_line("import export.jsonl --root third --create");
    output.assert_exit(1).assert_stdout_has("abc.txt is not in the root");
    assert_eq!(env.run_line("list --root third --json").stdout, "");
}

#[test]
fn mcp_attaches_and_saves_only_inside_the_project() {
    let env = create_env();
    let project = env.write("project/log.txt", "abc").parent().unwrap().to_owned();
    env.write("project/.env", "dummy");
    symlink("..", project.join("link")).unwrap();
    symlink("../absent", project.join("dangling")).unwrap();
    let start_client =
        |agent| Client::start(env.command(&["mcp", "--as", agent]).current_dir(&project));
    let (mut ann, mut bob) = (start_client("ann"), start_client("bob"));
    let sent = ann.call("send", json!({ "to": "bob", "attach": "log.txt" }));
    let id = sent.split(' ').next().unwrap();
    assert!(bob.call("poll", json!({})).contains("attachment: log.txt (3 bytes)"));
    bob.call("save", json!({ "handle": id, "directory": "out" }));
    assert_eq!(read_file(&env, "project/out/log.txt"), b"abc");
    for tool in ["reply", "done"] {
        bob.call(tool, json!({ "handle": id, "attach": ["out/log.txt"] }));
    }
    assert_eq!(ann.call("poll", json!({})).matches("attachment: log.txt").count(), 2);

    let hidden_id = send_files(&env, "--attach project/.env");
    let (expected_tree, absolute) = (list_tree(env.directory()), env.directory().join("abc.txt"));
    let mut calls = vec![("save", json!({ "handle": hidden_id, "directory": "." }))];
    for path in ["../abc.txt", absolute.to_str().unwrap(), "link/abc.txt", ".env"] {
        calls.push(("send", json!({ "to": "ann", "attach": [path] })));
    }
    for path in ["..", "link/new", "new/../../x", "dangling", ".git/hooks"] {
        calls.push(("save", json!({ "handle": id, "directory": path })));
    }
    for (tool, arguments) in calls {
        let error = bob.call_expecting_error(tool, arguments);
        assert!(error.contains("outside-project"), "{error}");
    }
    assert_eq!(list_tree(env.directory()), expected_tree);
    let arguments = json!({ "to": "bob", "attach": ["abc.txt"] });
    let error = Client::start_as(&env, "ann").call_expecting_error("send", arguments);
    assert!(error.contains("is not a project"), "{error}");
}
