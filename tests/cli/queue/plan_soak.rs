//! Runs a random plan with kills, failures and cancellations, and compares the board with a model.
//!
//! `SOAK_TASKS` sets the size, `SOAK_SEED` the seed, and `SOAK_BINARY` another build to run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::random_killer::{RandomKiller, build_command, read_setting};
use super::support::{EMPTY, read_lines};
use crate::support::{RunOutput, TestEnv};

const BATCH_SIZE: usize = 20;
/// A task depends only on this many tasks before it.
const DEPENDENCY_WINDOW: usize = 30;
/// It fails while its task has a file in `failing/`, and pauses for one in `slow/`.
const HANDLER: &str = "echo start $AGENTPOST_TASK_ID >> events
test -e slow/$AGENTPOST_TASK_ID && sleep 0.5
test -e failing/$AGENTPOST_TASK_ID && exit 65
echo finish $AGENTPOST_TASK_ID >> events";

/// A task's id is its index in `dependencies`.
struct PlanSoak {
    env: TestEnv,
    seed: u64,
    dependencies: Vec<BTreeSet<usize>>,
    kill_count: AtomicUsize,
}

/// A number below `bound` that depends only on the other arguments.
fn generate_number(seed: u64, purpose: &str, index: usize, bound: usize) -> usize {
    (xxh3_64_with_seed(format!("{purpose} {index}").as_bytes(), seed) % bound as u64) as usize
}

fn generate_dependencies(seed: u64, task: usize) -> BTreeSet<usize> {
    let get_distance =
        |slot| 1 + generate_number(seed, "distance", 3 * task + slot, DEPENDENCY_WINDOW);
    let count = [0, 0, 0, 1, 1, 1, 2, 3][generate_number(seed, "count", task, 8)];
    (0..count).filter_map(|slot| task.checked_sub(get_distance(slot))).collect()
}

fn parse_task_id(value: &Value) -> usize {
    value["task_id"].as_str().unwrap().parse().unwrap()
}

impl PlanSoak {
    fn create_killer<'a>(&'a self, name: &'a str) -> RandomKiller<'a> {
        RandomKiller::new(&self.env, name, self.seed, &self.kill_count)
    }

    fn run_command(&self, line: &str) -> RunOutput {
        RunOutput::wait_for(build_command(&self.env, line).spawn().unwrap())
    }

    /// Repeats `line` until it is not killed. Returns the records that the last run printed.
    fn repeat_command(&self, killer: &mut RandomKiller, line: &str, output: &str) -> Vec<Value> {
        let mut exit_codes = (0..1000).map(|_| {
            self.env.write(output, "");
            killer.run(line, output)
        });
        assert!(exit_codes.any(|code| code.is_some()), "`{line}` was killed 1000 times");
        let lines = read_lines(&self.env, output);
        lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn append_event(&self, kind: &str, task: usize) {
        let mut file =
            File::options().append(true).open(self.env.directory().join("events")).unwrap();
        file.write_all(format!("{kind} {task}\n").as_bytes()).unwrap();
    }

    /// The kind and the task of each event, in the order in which they happened.
    fn read_events(&self) -> Vec<(String, usize)> {
        let text = fs::read_to_string(self.env.directory().join("events")).unwrap();
        // A concurrent append can be partly visible.
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let fields = lines.map(|line| line.split_once(' ').unwrap());
        fields.map(|(kind, task)| (kind.to_owned(), task.parse().unwrap())).collect()
    }

    fn is_failing(&self, task: usize) -> bool {
        self.env.directory().join(format!("failing/{task}")).exists()
    }

    /// Sends the plan in batches. After each it cancels a new task and a running one.
    fn run_lead(&self) {
        let mut killer = self.create_killer("lead");
        let tasks = Vec::from_iter(0..self.dependencies.len());
        for batch in tasks.chunks(BATCH_SIZE) {
            let format_assignment = |task: &usize| {
                let ids = Vec::from_iter(self.dependencies[*task].iter().map(usize::to_string));
                let content = json!({ "task_id": task.to_string(), "description": "Build", "depends_on": ids });
                format!("{}\n", json!({ "type": "task_assignment", "content": content }))
            };
            // In reverse, so that a dependent arrives before its dependency.
            self.env.write("batch", batch.iter().rev().map(format_assignment).collect::<String>());
            let send = format!("send --as lead --to jobs --key {} --file batch --json", batch[0]);
            assert_eq!(self.repeat_command(&mut killer, &send, "lead").len(), batch.len());

            let index = generate_number(self.seed, "cancel", batch[0], batch.len());
            self.cancel_task(&mut killer, batch[index]);
            if let Some(task) = self.find_running_task() {
                self.cancel_task(&mut killer, task);
            }
            killer.run("prune --as jobs --keep 5", "lead");
        }
    }

    /// A task that has started recently, preferably one that has not finished.
    fn find_running_task(&self) -> Option<usize> {
        let events = self.read_events();
        let count_events = |task: &usize| events.iter().filter(|(_, it)| it == task).count();
        let starts = events.iter().rev().filter(|(kind, _)| kind == "start");
        starts.take(4).map(|(_, task)| *task).min_by_key(count_events)
    }

    fn cancel_task(&self, killer: &mut RandomKiller, task: usize) {
        let records =
            self.repeat_command(killer, &format!("cancel --as lead {task} --json"), "lead");
        assert_eq!(records.len(), 1, "task {task}: {records:?}");
        let kind = match records[0]["status"].as_str().unwrap() {
            // A killed run has cancelled it.
            "already-cancelled" if records[0]["worker"].is_null() => "withdrawn",
            "already-cancelled" => "revoked",
            status => status,
        };
        self.append_event(kind, task);
    }

    /// Leases one task, and ends it with `done` or `fail`. Returns false if the poll was killed.
    fn run_lease_round(&self, killer: &mut RandomKiller) -> bool {
        self.env.write("claims", "");
        let poll = "poll --as w3 --queue jobs --claim --limit 1 --lease 1h --json";
        if killer.run(poll, "claims").is_none() {
            for record in self.run_command("list --as w3 --state claimed --json").records() {
                let id = record["id"].as_str().unwrap();
                self.run_command(&format!("retry --as w3 {id}"));
            }
            return false;
        }
        for line in read_lines(&self.env, "claims") {
            let record: Value = serde_json::from_str(&line).unwrap();
            let task = parse_task_id(&record["content"]);
            let handle = record["delivery"]["handle"].as_str().unwrap();
            self.append_event("start", task);
            let line = if self.is_failing(task) {
                format!("archive --fail --as w3 {handle} --reason injected --json")
            } else {
                self.append_event("finish", task);
                format!("done --as w3 {handle} --json")
            };
            self.repeat_command(killer, &line, "results");
        }
        true
    }

    /// Runs `lead` and three workers, until `lead` has returned and no task is ready.
    fn run_workers(&self, lead: impl FnOnce() + Send) {
        let is_lead_running = AtomicBool::new(true);
        let run_worker = |name, run_round: &dyn Fn(&mut RandomKiller) -> bool| {
            let mut killer = self.create_killer(name);
            loop {
                let (is_last, event_count) =
                    (!is_lead_running.load(SeqCst), self.read_events().len());
                if run_round(&mut killer) && is_last && self.read_events().len() == event_count {
                    break;
                }
            }
        };
        let format_poll = |flags| format!("poll --queue jobs --jobs 2 {flags} --exec '{HANDLER}'");
        thread::scope(|scope| {
            for flags in ["--as w1 --limit 6", "--as w2 --limit 6 --reply"] {
                let poll = format_poll(flags);
                scope.spawn(move || run_worker(flags, &|it| it.run(&poll, "stdout").is_some()));
            }
            scope.spawn(|| run_worker("w3", &|killer| self.run_lease_round(killer)));
            let result = scope.spawn(lead).join();
            // The workers must stop even after a panic.
            is_lead_running.store(false, SeqCst);
            result.unwrap();
        });
        self.run_command(&format_poll("--as w1"));
    }

    /// The status that each task must have once no task is ready.
    fn compute_statuses(&self) -> Vec<&'static str> {
        let mut cancellations = self.read_events();
        cancellations.retain(|(kind, _)| kind == "withdrawn" || kind == "revoked");
        let mut statuses = Vec::new();
        for (task, dependencies) in self.dependencies.iter().enumerate() {
            statuses.push(match task {
                _ if cancellations.iter().any(|(_, other)| *other == task) => "cancelled",
                _ if dependencies.iter().any(|it| statuses[*it] != "completed") => "pending",
                _ if self.is_failing(task) => "failed",
                _ => "completed",
            });
        }
        statuses
    }

    fn check_events(&self, statuses: &[&str]) {
        let (mut finished, mut withdrawn) = (BTreeSet::new(), BTreeSet::new());
        for (kind, task) in self.read_events() {
            match kind.as_str() {
                "start" => {
                    assert!(!withdrawn.contains(&task), "task {task} started after its withdrawal");
                    for dependency in &self.dependencies[task] {
                        let is_completed =
                            finished.contains(dependency) && statuses[*dependency] == "completed";
                        assert!(is_completed, "task {task} started before {dependency} completed");
                    }
                }
                "finish" => _ = finished.insert(task),
                "withdrawn" => _ = withdrawn.insert(task),
                "revoked" => {}
                "already-processed" => assert_eq!(statuses[task], "completed", "task {task}"),
                _ => panic!("`cancel` reported {kind} for task {task}"),
            }
        }
        for (task, status) in statuses.iter().enumerate() {
            assert!(*status != "completed" || finished.contains(&task), "task {task} never ran");
        }
    }

    fn check_board(&self, statuses: &[&str]) {
        let mut rows = self.run_command("tasks --all --json").assert_ok().records();
        rows.sort_by_key(parse_task_id);
        assert!(
            rows.iter().map(parse_task_id).eq(0..statuses.len()),
            "expected 1 row for each task"
        );
        for (task, row) in rows.iter().enumerate() {
            assert_eq!(row["status"], statuses[task], "{row}");
            let blockers = row["waits_for"].as_array().unwrap().iter().map(parse_task_id);
            let is_blocker =
                |it: &usize| statuses[task] == "pending" && statuses[*it] != "completed";
            assert!(
                blockers.eq(self.dependencies[task].iter().copied().filter(is_blocker)),
                "{row}"
            );
        }
    }

    fn compare_with_model(&self) {
        let (statuses, events) = (self.compute_statuses(), self.read_events());
        let mut counts = BTreeMap::<&str, usize>::new();
        for name in statuses.iter().copied().chain(events.iter().map(|(kind, _)| kind.as_str())) {
            *counts.entry(name).or_default() += 1;
        }
        println!("{} tasks, {} kills, {counts:?}", statuses.len(), self.kill_count.load(SeqCst));
        let mut errors = read_lines(&self.env, "stderr");
        errors.retain(|line| line.starts_with("error") && !line.contains("cancelled"));
        assert_eq!(errors, EMPTY);
        self.check_events(&statuses);
        self.check_board(&statuses);
    }
}

#[test]
fn random_plan_ends_equal_to_the_model() {
    let (seed, task_count) = (read_setting("SOAK_SEED", 1) as u64, read_setting("SOAK_TASKS", 160));
    let soak = PlanSoak {
        env: TestEnv::with_agents(&["lead", "w1", "w2", "w3", "--queue", "jobs"]),
        seed,
        dependencies: (0..task_count).map(|task| generate_dependencies(seed, task)).collect(),
        kill_count: 0.into(),
    };
    // Killed workers must not cause a task to fail.
    soak.env.write_root_file("config.toml", "max_attempts = 1000");
    soak.env.write("events", "");
    for (directory, period) in [("failing", 20), ("slow", 10)] {
        for task in (0..task_count).filter(|it| generate_number(seed, directory, *it, period) == 0)
        {
            soak.env.write(&format!("{directory}/{task}"), "");
        }
    }
    soak.run_workers(|| soak.run_lead());
    soak.compare_with_model();

    // A failed task that completes after a retry releases its dependents.
    let failing_tasks = (0..task_count).filter(|task| soak.is_failing(*task));
    for (_, task) in failing_tasks.enumerate().filter(|(index, _)| index % 4 != 3) {
        fs::remove_file(soak.env.directory().join(format!("failing/{task}"))).unwrap();
    }
    soak.run_command("retry --as lead --all-failed").assert_ok();
    soak.run_workers(|| ());
    soak.compare_with_model();
    assert!(soak.kill_count.load(SeqCst) > 0);
}
