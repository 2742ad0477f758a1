//! `agentpost convert`

use insta::assert_snapshot;
use serde_json::json;

use super::envelope_with_field;
use crate::support::{RunOutput, TestEnv, envelope, merge_fields, set_modified};

#[test]
fn convert_round_trips_through_mailbox_format() {
    let (env, original) = (TestEnv::empty(), format!("{}\n", envelope(1, "hello")));
    let converted =
        env.run_with_stdin(&["convert", "-", "--into", "mailbox"], &original).assert_ok();
    assert_snapshot!(converted);
    let restored =
        env.run_with_stdin(&["convert", "-", "--into", "envelope"], converted.stdout).assert_ok();
    assert_eq!((restored.stdout, restored.stderr), (original, String::new()));
}

#[test]
fn convert_reports_lost_fields_and_continues_after_invalid_file() {
    let env = TestEnv::empty();
    env.write("a.json", "{'a': 1}");
    env.write("b.json", envelope_with_field("id", "note-7"));
    assert_snapshot!(env.run_line("convert a.json b.json --into arrow"));
}

#[test]
fn convert_emits_one_message_per_recipient() {
    let env = TestEnv::empty();
    env.write("log.txt", "@ann → @bob, @cy: same\n@ann → @bob, @cy: same\n");
    let records = env.run_line("convert log.txt --lines --into envelope").assert_ok().records();
    let all = |key: &str| records.iter().map(|r| r[key].as_str().unwrap()).collect::<Vec<_>>();
    assert_eq!(all("recipient"), ["bob", "cy", "bob", "cy"]);
    assert_eq!(std::collections::BTreeSet::from_iter(all("id")).len(), 4);
}

#[test]
fn convert_takes_report_addresses_from_flags() {
    let env = TestEnv::empty();
    env.write("r.txt", "[DONE] T-1 - Shipped\n");
    env.run_line("convert r.txt --into envelope")
        .assert_ok()
        .assert_stderr_has("pass --from and --to");
    let run = env.run_line("convert r.txt --into arrow --from ann --to bob").assert_ok();
    assert_eq!(run.stdout, "@ann → @bob: [DONE] T-1 - Shipped\n");
}

#[test]
fn convert_preserves_order_around_corrupt_file() {
    let env = TestEnv::empty();
    for number in 0..600 {
        env.write(
            &format!("in/{number:03}.json"),
            envelope_with_field("subject", number.to_string()),
        );
    }
    env.write("in/300-broken.json", "{");
    let records = env
        .run_line("convert in --into mailbox")
        .assert_exit(1)
        .assert_stderr_has("300-broken")
        .records();
    let subjects = records.iter().map(|record| record["subject"].as_str().unwrap());
    assert!(subjects.eq((0..600).map(|number| number.to_string())));
}

fn extract_ids(run: RunOutput) -> Vec<String> {
    run.assert_ok()
        .records()
        .iter()
        .map(|record| record["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn derived_id_of_timestamped_message_ignores_path() {
    let env = TestEnv::empty();
    let text = format!("\n{}\n", merge_fields(envelope(1, "hello"), json!({ "id": "msg-1" })));
    let expected = extract_ids(env.run_with_stdin(&["convert", "-", "--into", "envelope"], &text));
    for name in ["m.json", "./m.json", "copy/other.jsonl"] {
        env.write(name, &text);
        assert_eq!(
            extract_ids(env.run(&["convert", name, "--into", "envelope"])),
            expected,
            "{name}"
        );
    }
}

#[test]
fn derived_id_without_timestamp_depends_on_file_and_recipient() {
    let env = TestEnv::empty();
    let path = env.write("a.txt", "[DONE] T-1 - Shipped");
    let other = env.write("b.txt", "[DONE] T-1 - Shipped");
    set_modified(&other, path.metadata().unwrap().modified().unwrap());
    std::os::unix::fs::symlink(&path, env.directory().join("link.txt")).unwrap();
    let convert =
        |name, to| extract_ids(env.run(&["convert", name, "--into=envelope", "--to", to]));
    let expected = convert("a.txt", "bob");
    for name in ["./a.txt", "link.txt", path.to_str().unwrap()] {
        assert_eq!(convert(name, "bob"), expected, "{name}");
    }
    assert_ne!(convert("b.txt", "bob"), expected);
    assert_ne!(convert("a.txt", "cy"), expected);
}
