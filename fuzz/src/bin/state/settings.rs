//! `config.toml` and `agentpost.toml`.

use agentpost::message::Content;
use agentpost::post::{DeliveryStatus, Post, SendOptions};
use agentpost::store::Root;
use agentpost_fuzz::*;

const SETTINGS: &str = "max_attempts = 5
ignore = ['*.bak']
[groups]
team = ['ann', 'bob']
[agents.bob]
format = 'mailbox'
[validate]
exclude = ['drafts/**']
";
const RELAY_SETTINGS: &str = "[relay]\nurl = 'nats://127.0.0.1:4222'\nremote = ['cy']\n";

/// Settings are rejected, or else each message that is reported as delivered exists.
pub fn check_settings(variant: usize, patches: &Patches) {
    let (file_name, suffix) =
        [("root/config.toml", RELAY_SETTINGS), ("agentpost.toml", "")][variant % 2];
    let (root, original) = (TestRoot::create(""), [SETTINGS, suffix].concat());
    let bytes = apply_patches(original.as_bytes(), patches);
    write_file(&root.directory.path().join(file_name), &bytes);
    let opened = match Root::open(root.post.root().path()) {
        Ok(opened) => opened,
        Err(error) => return assert_ne!(bytes, original.as_bytes(), "{error}"),
    };
    // That setting could name any directory of the machine.
    if opened.schemas_directory().is_some() {
        return;
    }
    let (from, to) = (Some(parse_name("ann")), vec![parse_name("team")]);
    let drafts = [Content::Text { text: "hello".into() }.into()];
    let options = SendOptions { from, to, ..Default::default() };
    let Ok(report) = Post::new(opened).unwrap().send(&drafts, &options) else { return };
    for receipt in report.receipts.iter().filter(|it| it.status == DeliveryStatus::Delivered) {
        assert_eq!(root.post.poll(&receipt.recipient).unwrap().len(), 1);
    }
}
