//! A plan keeps its states, workers and due times through `list --json` and `import`.

use super::support::*;
use crate::support::TestEnv;

#[test]
fn import_restores_plan_from_listing_or_root() {
    let source = create_env();
    for (task_id, command) in [
        ("ARCHIVED", "archive --as w1 CLAIM"),
        ("FAILED", "archive --as w1 CLAIM --fail --reason No"),
        ("POSTPONED", "retry --as w1 CLAIM --delay 1h"),
        ("REVOKED", "cancel --as lead REVOKED"),
    ] {
        assign_task(&source, task_id);
        source.run_line(&command.replace("CLAIM", &claim_job(&source, "w1"))).assert_ok();
    }
    for task in ["FIRST", "SECOND --after FIRST", "DELAYED --delay 1h", "WITHDRAWN"] {
        assign_task(&source, task);
    }
    source.run_line("cancel --as lead WITHDRAWN").assert_ok();
    let listing = source.write("backup.jsonl", source.run_line("list --all --json").stdout);

    for path in [listing, source.path("")] {
        let target = create_env();
        let import = ["import", path.to_str().unwrap()];
        target.run(&import).assert_ok();
        assert_eq!(query_records(&target, "tasks"), query_records(&source, "tasks"));
        for state in ["inbox", "deferred", "cancelled", "failed", "archive"] {
            let list_names = |env: &TestEnv| env.list_names(&format!("jobs/{state}"));
            assert_eq!(list_names(&target), list_names(&source));
        }
        assert_eq!(list_offered(&target), ["FIRST"]);
        complete_job(&target);
        target.run(&import).assert_ok().assert_stdout_has("imported 0 messages");
        assert_eq!(list_offered(&target), ["SECOND"]);
    }
}
