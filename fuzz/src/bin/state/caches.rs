//! The caches, logs and reservations in `.work/`.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use agentpost::message::{Content, TaskAssignment, Timestamp};
use agentpost::post::{Draft, PruneOptions, RepositoryPath, SendOptions};
use agentpost_fuzz::*;

/// Enough for a poll to use the caches of `inbox/` and `deferred/`.
const MESSAGE_COUNT: usize = 130;

/// One root for all inputs, since the caches refer to inodes.
struct Baseline {
    root: TestRoot,
    files: Vec<(PathBuf, Vec<u8>)>,
    results: [Vec<String>; 3],
}

static BASELINE: LazyLock<Baseline> = LazyLock::new(create_baseline);

/// No file in `.work/` decides which messages and tasks exist, or whether a key was used.
pub fn check_corrupt_file(variant: usize, patches: &Patches) {
    let Baseline { root, files, results } = &*BASELINE;
    files.iter().for_each(|(path, bytes)| write_file(path, bytes));
    let (path, bytes) = &files[variant % files.len()];
    write_file(path, &apply_patches(bytes, patches));
    assert!(run_queries(root) == *results, "the results depend on {}", path.display());

    // A lookup skips lines by their prefix, and must agree with the full parser.
    if let Ok(reservations) = root.post.list_reservations() {
        let conflicts = root.post.find_conflicts(None, &[resolve_reserved_path(root)]).unwrap();
        assert!(conflicts.iter().all(|conflict| reservations.contains(conflict)));
    }
}

fn create_baseline() -> Baseline {
    let (root, ann, bob) = (TestRoot::create(""), parse_name("ann"), parse_name("bob"));
    let post = &root.post;
    let id = post.send(&[create_task("packed")], &create_options(Some("key"))).unwrap();
    post.archive(&bob, &[&id.receipts[0].id]).unwrap();
    for agent in [&ann, &bob] {
        post.prune(agent, &PruneOptions { keep: 0, ..Default::default() }).unwrap();
    }
    for not_before in [None, Some(Timestamp::from_unix(5_000_000_000, 0))] {
        let create_draft = |index| create_task(&format!("T{index}-{}", not_before.is_some()));
        let drafts: Vec<_> = (0..MESSAGE_COUNT).map(create_draft).collect();
        post.send(&drafts, &SendOptions { not_before, ..create_options(None) }).unwrap();
    }
    post.reserve(&ann, &[resolve_reserved_path(&root)], &Default::default()).unwrap();
    post.record_activity(&bob);
    post.record_hook(&bob, true);
    let results = run_queries(&root);

    let entries = [".work", "ann/.work", "bob/.work"].map(|it| fs::read_dir(root.resolve_path(it)));
    let paths = entries.into_iter().flat_map(Result::unwrap).map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.retain(|(_, bytes)| !bytes.is_empty());
    files.sort();
    Baseline { root, files, results }
}

fn run_queries(root: &TestRoot) -> [Vec<String>; 3] {
    let (post, bob) = (&root.post, parse_name("bob"));
    post.send(&[create_task("packed")], &create_options(Some("key"))).unwrap();
    post.open_session(&bob, &[], "session").unwrap().announce().unwrap();
    post.read_presence(&bob);
    let tasks = ["packed", "T1-false"].into_iter().flat_map(|id| post.read_task(id).unwrap());
    [
        tasks.map(|task| format!("{task:?}")).collect(),
        sort_messages(post.poll(&bob).unwrap()),
        sort_messages(root.list_messages()),
    ]
}

fn create_task(task_id: &str) -> Draft {
    let (task_id, description) = (task_id.into(), "Run the tests".into());
    Content::TaskAssignment(TaskAssignment { task_id, description, ..Default::default() }).into()
}

fn create_options(key: Option<&str>) -> SendOptions {
    let (from, to) = (Some(parse_name("ann")), vec![parse_name("bob")]);
    SendOptions { from, to, key: key.map(String::from), ..Default::default() }
}

fn resolve_reserved_path(root: &TestRoot) -> RepositoryPath {
    RepositoryPath::resolve(root.post.root(), root.directory.path(), "src".as_ref()).unwrap()
}
