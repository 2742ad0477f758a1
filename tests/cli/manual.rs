//! Checks that the command reference matches `--help` and that the README's commands run.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{RunOutput, TestEnv, extract_code_blocks};

fn project_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

#[test]
fn command_reference_matches_help() {
    let env = TestEnv::empty();
    let overview = env.run(&["--help"]).assert_ok().stdout;
    let mut page = format!(
        "# Commands\n\nThis page is the output of `--help`. \
         `UPDATE_MANUAL=1 cargo test manual` writes it again.\n\n```text\n{overview}```\n"
    );
    let listing = overview.lines().take_while(|line| *line != "Options:");
    for command in listing.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        let help = env.run(&[command, "--help"]).assert_ok().stdout;
        page += &format!("\n## {command}\n\n```text\n{help}```\n");
    }
    let page: String = page.lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
    let path = project_path("docs/commands.md");
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&path, &page).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "docs/commands.md is out of date: run `UPDATE_MANUAL=1 cargo test manual`");
}

#[test]
fn readme_commands_succeed() {
    let readme = fs::read_to_string(project_path("README.md")).unwrap();
    let tour = readme.split_once("\n## A tour\n").unwrap().1.split("\n## ").next().unwrap();
    let (env, script) = (TestEnv::empty(), extract_code_blocks(tour, "sh").concat());
    let run = RunOutput::wait_for(
        env.external_command("/bin/sh").args(["-ec", &script]).spawn().unwrap(),
    )
    .assert_ok();

    // Compares the output shown in the README, ignoring handles and timestamps.
    let shown = extract_code_blocks(tour, "text").into_iter().flat_map(str::lines);
    let shown: Vec<&str> =
        shown.filter_map(|line| line[line.find('@')?..].split(" (re ").next()).collect();
    assert!(!shown.is_empty());
    shown.into_iter().fold(run, |run, line| run.assert_stdout_has(line));
}

#[test]
fn documentation_links_resolve() {
    let docs = fs::read_dir(project_path("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    for page in pages.chain([project_path("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}
