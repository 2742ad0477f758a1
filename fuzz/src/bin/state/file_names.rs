//! The names of message files and claims.

use std::fs;

use agentpost::post::{PruneOptions, Tenure};
use agentpost_fuzz::*;

const MESSAGE: &str = include_str!("../../../../examples/messages/text.json");
const NAME: &str = "20270109053333_de44db52-a861-4554-b6a3-6e616ce1a516.json";
const DIRECTORIES_AND_PREFIXES: [(&str, &str); 8] = [
    ("inbox", ""),
    ("deferred", "until+1799472815174+"),
    ("claimed", "lease.b3d46008.1798883966350.1.bob."),
    ("claimed", "live.b3d46008.0.1.bob."),
    ("claimed", "done.b3d46008.0.1.bob."),
    ("claimed", "fail.b3d46008.0.3.bob."),
    ("failed", "by+ann+"),
    ("archive", "by+ann+"),
];

/// Whatever its name, a listed message is consumed at most once, and is still listed afterwards.
pub fn check_file_name(variant: usize, patches: &Patches) {
    let (directory, prefix) = DIRECTORIES_AND_PREFIXES[variant % DIRECTORIES_AND_PREFIXES.len()];
    let name = apply_patches([prefix, NAME].concat().as_bytes(), patches);
    let Some(name) = str::from_utf8(&name).ok().filter(|name| !name.contains('/')) else { return };
    let (root, bob) = (TestRoot::create(""), parse_name("bob"));
    let directory = root.resolve_path("bob").join(directory);
    fs::create_dir_all(&directory).unwrap();
    if fs::write(directory.join(name), MESSAGE).is_err() {
        return;
    }
    let listed = sort_messages(root.list_messages());
    assert!(listed.len() == 1 || !patches.is_empty());
    root.post.collect_status().unwrap();
    root.post.retry_failed(&bob, Default::default()).unwrap();

    let inbox = root.post.inbox(&bob, Default::default()).unwrap();
    let mut consumer = inbox.consume(&bob, Tenure::Process).unwrap();
    if let Some(claimed) = consumer.take().unwrap() {
        assert!(consumer.complete(&claimed).unwrap(), "{name:?}");
        consumer.refresh().unwrap();
        assert!(consumer.take().unwrap().is_none(), "{name:?}");
    }
    consumer.flush().unwrap();
    root.post.prune(&bob, &PruneOptions { keep: 0, ..Default::default() }).unwrap();
    let remaining = sort_messages(root.list_messages());
    assert!(listed.iter().all(|message| remaining.contains(message)), "{name:?}");
}
