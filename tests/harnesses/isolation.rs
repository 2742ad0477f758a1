//! Runs a test in its own namespaces: loopback is the only network, `/tmp` is private, and every
//! process ends with the test.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use crate::process::run_command;

/// The mount point of the scratch directory. It is outside `/tmp`, which sandboxes leave writable.
pub const SCRATCH: &str = "/srv";
pub const HOME: &str = "/srv/home";
pub const LOG_DIRECTORY: &str = "/srv/log";
/// A symlink on `PATH`.
pub const AGENTPOST: &str = "/srv/bin/agentpost";
const PATH: &str = "/srv/bin:/srv/node_modules/.bin:/usr/bin:/usr/sbin:/bin:/sbin";

const NODE_MODULES_VARIABLE: &str = "AGENTPOST_TEST_NODE_MODULES";
/// Set only inside the namespaces, to the scratch directory's path outside them.
const SCRATCH_VARIABLE: &str = "AGENTPOST_TEST_SCRATCH";
const SUCCESS_FILE: &str = "passed";

/// Builds a command that inherits no environment variable.
pub fn build_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(process::Stdio::null());
    command.envs([("PATH", PATH), ("HOME", HOME), ("LANG", "C.UTF-8"), ("SHELL", "/bin/bash")]);
    command
}

/// Runs `body` in a copy of this process that runs only the test at the module path `test_path`.
pub fn run_isolated(test_path: &str, body: impl FnOnce()) {
    let Some(scratch) = env::var_os(SCRATCH_VARIABLE) else {
        let (_crate_name, test_name) = test_path.split_once("::").unwrap();
        return run_in_namespaces(test_name);
    };
    assert_eq!(list_network_interfaces(), ["lo"], "the network is not isolated");
    run_command(build_command("ip").args(["link", "set", "lo", "up"]));
    mount_scratch_directory(Path::new(&scratch));
    body();
    fs::write(Path::new(SCRATCH).join(SUCCESS_FILE), "").unwrap();
}

fn run_in_namespaces(test_name: &str) {
    let node_modules = env::var_os(NODE_MODULES_VARIABLE)
        .unwrap_or_else(|| panic!("{NODE_MODULES_VARIABLE} is not set; run .ci/harnesses"));
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join(test_name.replace("::", "-"));
    if scratch.exists() {
        fs::remove_dir_all(&scratch).unwrap();
    }
    fs::create_dir_all(&scratch).unwrap();
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"])
        // Process 1 must reap orphans, which a shell does.
        .args(["bash", "-c", r#""$@"; exit"#, "init"])
        .arg(env::current_exe().unwrap())
        .args([test_name, "--exact", "--ignored", "--nocapture"])
        .env(SCRATCH_VARIABLE, &scratch)
        .env(NODE_MODULES_VARIABLE, fs::canonicalize(node_modules).unwrap())
        .output()
        .expect("cannot run unshare");
    // The exit code is also 0 if `test_name` matches no test.
    assert!(
        output.status.success() && scratch.join(SUCCESS_FILE).exists(),
        "{}\nThe requests and the harness's output are in {}/log",
        String::from_utf8_lossy(&output.stderr),
        scratch.display()
    );
    fs::remove_dir_all(&scratch).unwrap();
}

/// Lists loopback and the interfaces that are not down. Some kernels add unconfigured tunnel
/// interfaces to every namespace.
fn list_network_interfaces() -> Vec<String> {
    let links = run_command(build_command("ip").args(["-json", "link"]));
    let links: Vec<serde_json::Value> = serde_json::from_str(&links).unwrap();
    let is_usable =
        |link: &&serde_json::Value| link["ifname"] == "lo" || link["operstate"] != "DOWN";
    links.iter().filter(is_usable).map(|link| link["ifname"].as_str().unwrap().into()).collect()
}

/// The programs are mounted first, because they can be below `/tmp` or `SCRATCH`.
fn mount_scratch_directory(scratch: &Path) {
    let mount = |source: &Path, target: &Path| {
        run_command(build_command("mount").arg("--rbind").args([source, target]));
    };
    for name in ["bin", "home", "log", "node_modules", "tmp"] {
        fs::create_dir(scratch.join(name)).unwrap();
    }
    let node = run_command(Command::new("node").args(["--print", "process.execPath"]));
    for (source, name) in
        [(node.trim_end(), "bin/node"), (env!("CARGO_BIN_EXE_agentpost"), "agentpost")]
    {
        fs::write(scratch.join(name), "").unwrap();
        mount(Path::new(source), &scratch.join(name));
    }
    let node_modules = PathBuf::from(env::var_os(NODE_MODULES_VARIABLE).unwrap());
    mount(&node_modules, &scratch.join("node_modules"));
    mount(scratch, Path::new(SCRATCH));
    mount(&Path::new(SCRATCH).join("tmp"), Path::new("/tmp"));
    env::set_current_dir(SCRATCH).unwrap();
    std::os::unix::fs::symlink("../agentpost", AGENTPOST).unwrap();
    // `/etc/profile` resets `PATH` in a login shell.
    write_home_file(".profile", "PATH=/srv/bin:$PATH\n");
}

pub fn write_home_file(relative_path: &str, content: impl ToString) {
    let path = Path::new(HOME).join(relative_path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content.to_string()).unwrap();
}
