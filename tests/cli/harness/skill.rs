//! The skill, as `setup` installs it.

use super::client::extract_first_handle;
use super::setup::read_project_files;
use crate::support::{RunOutput, TestEnv, extract_code_blocks, wait_until};

fn install_skill(env: &TestEnv) -> String {
    env.run_line("setup claude").assert_ok();
    read_project_files(env)[".claude/skills/agentpost/SKILL.md"].clone()
}

#[test]
fn skill_is_short_and_has_front_matter() {
    let skill = install_skill(&TestEnv::empty());
    assert!(skill.split_whitespace().count() < 600);
    assert!(skill.starts_with("---\nname: agentpost\ndescription: "));
    assert!(skill.lines().nth(2).unwrap().len() <= 1024);
}

#[test]
fn skill_commands_succeed() {
    let env = TestEnv::empty();
    env.run_line("init lead worker --queue jobs").assert_ok();
    env.write("notes.md", "Notes");
    let skill = install_skill(&env);
    let commands: Vec<&str> =
        extract_code_blocks(&skill, "sh").into_iter().flat_map(str::lines).collect();
    assert!(commands.len() >= 10);

    for (index, line) in commands.into_iter().enumerate() {
        let mut line = line.to_owned();
        let handle = env.send("lead", "worker", "A question");
        env.run_line(&format!("send --as lead --to jobs --task J-{index} Job")).assert_ok();
        if line.contains("CLAIM") {
            let claimed = env.run_line("poll --as worker --queue jobs --claim").assert_ok();
            line = line.replace("CLAIM", extract_first_handle(&claimed.stdout));
        }
        let arguments = shlex::split(&line.replace("HANDLE", &handle)).unwrap();
        assert_eq!(arguments[0], "agentpost");
        let mut command = env.command(&[]);
        let child = command.args(&arguments[1..]).env("AGENTPOST_AGENT", "worker").spawn().unwrap();
        if arguments[1] != "poll" && line.contains("--wait") {
            reply_to_request(&env);
        }
        let run = RunOutput::wait_for(child).assert_ok();
        assert!(!run.stdout.is_empty() && !run.stderr.contains("warning"), "{line}: {run}");
    }
}

fn reply_to_request(env: &TestEnv) {
    let question = || env.run_line("poll --as lead --search 'May I'").assert_ok().stdout;
    wait_until("the request arrives", || !question().is_empty());
    env.run(&["reply", "--as", "lead", extract_first_handle(&question()), "Yes", "--archive"])
        .assert_ok();
}
