//! `validate --report` escapes CI commands and markup in messages.

use insta::assert_snapshot;

use super::envelope_with_field;
use crate::support::{TestEnv, envelope};

fn create_markup_fixture() -> TestEnv {
    let env = TestEnv::empty();
    env.write(
        "a,b:c.json",
        envelope_with_field("sender", "100%\n::error::x ##[error] </failure>&\u{1b}"),
    );
    env.write("good.json", envelope(1, "hello").to_string());
    env.write("warned.json", envelope_with_field("topic", "lunch"));
    env
}

#[test]
fn github_report_escapes_annotations() {
    assert_snapshot!(create_markup_fixture().run_line("validate . --report github"));
}

#[test]
fn junit_report_escapes_markup() {
    assert_snapshot!(create_markup_fixture().run_line("validate . --report junit"));
}

#[test]
fn other_outputs_contain_no_ci_commands() {
    for flags in ["", "--json", "--report junit"] {
        let output =
            create_markup_fixture().run_line(&format!("validate . {flags}")).assert_exit(1).stdout;
        assert!(!output.contains("##[") && !output.contains('\u{1b}'), "{output}");
        assert!(!output.lines().any(|line| line.trim_start().starts_with("::")), "{output}");
    }
}
