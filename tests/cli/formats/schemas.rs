//! Custom schemas in subdirectories, and in the output of `schema`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{TestEnv, envelope, merge_fields};

fn create_deployment(host: Value) -> Value {
    merge_fields(envelope(1, ""), json!({ "type": "deploy", "content": { "host": host } }))
}

fn create_schemas(reference: &str) -> TestEnv {
    let env = TestEnv::empty();
    env.write(
        "s/deploy.json",
        json!({ "properties": { "host": { "$ref": reference } } }).to_string(),
    );
    env.write("s/common/host name.json", r#"{"$ref": "../base/text.json#/$defs/text"}"#);
    env.write("s/base/text.json", r#"{"$defs": {"text": {"type": "string"}}}"#);
    env.write("s/base/id.json", r#"{"$id": "https://example.com/host", "type": "string"}"#);
    env.write("good.json", create_deployment("x".into()).to_string());
    env.write("bad.json", create_deployment(7.into()).to_string());
    env
}

#[test]
fn reference_reaches_subdirectory_by_path_or_id() {
    for reference in ["common/host%20name.json", "https://example.com/host"] {
        let env = create_schemas(reference);
        env.run_line("validate good.json s --schemas s --strict").assert_ok();
        env.run_line("validate bad.json --schemas s")
            .assert_exit(1)
            .assert_stdout_has("schema-violation");
        let schema = &env.run_line("schema envelope --schemas s --json").assert_ok().records()[0];
        assert!(jsonschema::is_valid(schema, &create_deployment("x".into())));
        assert!(!jsonschema::is_valid(schema, &create_deployment(7.into())));
        assert!(jsonschema::is_valid(schema, &envelope(1, "hello")));
        // Editors resolve neither an embedded `$id` nor a reference to one.
        let text = schema.to_string();
        assert_eq!(text.matches(r#""$ref":"#).count(), text.matches(r##""$ref":"#/"##).count());
        assert!(!text.contains("$id"), "{text}");
    }
}

#[test]
fn reference_cannot_leave_schema_directory() {
    for reference in
        ["../out/host.json", "../base/id.json", "link/host.json", "base/link.json", "FILE"]
    {
        let env = create_schemas(reference);
        let outside = env.write("out/host.json", "{}");
        symlink(outside.parent().unwrap(), env.directory().join("s/link")).unwrap();
        symlink(&outside, env.directory().join("s/base/link.json")).unwrap();
        if reference == "FILE" {
            env.write(
                "s/deploy.json",
                json!({ "$ref": format!("file://{}", outside.display()) }).to_string(),
            );
        }
        env.run_line("validate good.json --schemas s")
            .assert_exit(2)
            .assert_stderr_has("reaches only");
    }
}

#[test]
fn invalid_file_in_subdirectory_matters_only_if_referenced() {
    let env = create_schemas("base/id.json");
    env.write("s/base/text.json", "{");
    env.run_line("validate good.json --schemas s").assert_ok();
    env.write("s/base/id.json", "{");
    env.run_line("validate good.json --schemas s")
        .assert_exit(2)
        .assert_stderr_has("id.json: line 1");
}

#[test]
fn commit_of_only_schemas_or_excluded_files_passes() {
    let env = create_schemas("base/id.json");
    for arguments in ["s/deploy.json", "s/base/id.json", "bad.json --exclude bad.json"] {
        let run = env.run_line(&format!("validate --schemas s {arguments}")).assert_ok();
        run.assert_stdout_has("1 file skipped");
    }
    // A message below the schema directory is still checked.
    env.run_line("validate --schemas s s/deploy.json bad.json").assert_exit(1);
    env.write("s/examples/bad.json", create_deployment(7.into()).to_string());
    env.run_line("validate --schemas s s/examples/bad.json").assert_exit(1);
}
