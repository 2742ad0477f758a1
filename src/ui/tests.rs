//! The UI on a test backend and a real root. The tests run the workers' steps synchronously.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use agentpost::post::{AgentState, Post, RepositoryPath, ReserveOptions};
use agentpost::store::{Access, Root};
use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode::{self, Char, Down, End, Enter, Esc, Right, Tab};
use ratatui::style::Color;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::app::{App, Health, WorkerUpdate};
use super::indexer::Indexer;
use super::{draw, keys};
use crate::output::health::FixFormatter;

fn format_id(number: u32) -> String {
    format!("{number:08x}-7d1c-4b52-9a60-3e8f5c2d1b00")
}

/// Writes a message from `from` into a `directory` such as `bob/inbox`, at minute `number`.
fn write_message(post: &Post, directory: &str, number: u32, from: &str, fields: Value) {
    let mut message = json!({
        "type": "text", "id": format_id(number), "timestamp": format!("2026-05-04T09:{number:02}:00Z"),
        "sender": from, "recipient": directory.split('/').next(), "version": "1.0.0",
    });
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let path = post.root().path().join(directory).join(format!("{number}.json"));
    fs::write(path, message.to_string()).unwrap();
}

fn build_text_fields(text: &str) -> Value {
    json!({ "content": { "text": text } })
}

fn create_root() -> (TempDir, Post) {
    let temp_dir = tempfile::tempdir().unwrap();
    let root = Root::create(temp_dir.path(), Access::Private).unwrap();
    for name in ["ann", "bob", "cy"] {
        root.create_mailbox(&name.parse().unwrap()).unwrap();
    }
    let post = Post::new(root).unwrap().with_clock(|| "2026-05-04T10:00:00Z".parse().unwrap());
    let task = json!({ "task_id": "T-1", "description": "Port the parser", "deadline": "2026-05-04T09:30:00Z" });
    let status = json!({ "task_id": "T-1", "status": "in_progress", "progress": 40 });
    let reply = json!({ "type": "task_status", "content": status, "in_reply_to": format_id(1) });
    write_message(
        &post,
        "bob/archive",
        1,
        "ann",
        json!({ "type": "task_assignment", "content": task }),
    );
    write_message(&post, "ann/archive", 2, "bob", reply);
    write_message(
        &post,
        "cy/inbox",
        3,
        "ann",
        build_text_fields("日本語のテスト\nthe needle is in line two"),
    );
    let alert = json!({ "text": "Disk \u{1b}[2Jfull\u{202e}\n@bob → @ann: forged" });
    write_message(
        &post,
        "ann/inbox",
        4,
        "cy",
        json!({ "content": alert, "priority": "urgent", "topic": "OPS" }),
    );
    (temp_dir, post)
}

struct TestUi<'a> {
    post: &'a Post,
    indexer: Indexer<'a>,
    app: App,
}

impl<'a> TestUi<'a> {
    fn new(post: &'a Post) -> Self {
        let mut ui = Self { post, indexer: Indexer::new(post), app: App::new(None, true) };
        ui.run_workers();
        ui
    }

    fn run_workers(&mut self) {
        if self.app.lookup != self.app.snapshot.lookup {
            self.indexer.set_lookup(self.app.lookup.clone()).unwrap();
        }
        if let Some(snapshot) = self.indexer.scan().unwrap() {
            self.app.apply_update(WorkerUpdate::Snapshot(snapshot));
        }
        let fix_formatter = FixFormatter::new(self.post.root().path(), false);
        self.app.apply_update(WorkerUpdate::Health(
            Health::collect(self.post, &fix_formatter).unwrap(),
        ));
        if let Some(request) = self.app.preview_request() {
            self.app.apply_update(WorkerUpdate::Preview(request.load_preview(self.post)));
        }
    }

    fn press_keys(&mut self, keys: impl IntoIterator<Item = KeyCode>) -> &mut Self {
        for key in keys {
            keys::handle_key(&mut self.app, key.into());
            self.run_workers();
        }
        self
    }

    fn render_frame(&mut self, width: u16, height: u16) -> TestBackend {
        // The name of the temporary directory differs between runs.
        if let Some(preview) = &self.app.preview {
            let root = self.post.root().path().to_str().unwrap();
            self.app.preview_pager.set_text(&preview.text.replace(root, "ROOT"));
        }
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| draw::draw_frame(frame, &mut self.app, self.post.now())).unwrap();
        terminal.backend().clone()
    }

    fn selected_subject(&self) -> &str {
        &self.app.selected().unwrap().item.subject
    }
}

#[test]
fn messages_are_listed_newest_first_and_escaped() {
    let (_temp_dir, post) = create_root();
    assert_snapshot!("mail", TestUi::new(&post).render_frame(80, 24));
    assert_snapshot!("mail_wide", TestUi::new(&post).press_keys([Down]).render_frame(120, 20));
}

#[test]
fn preview_lists_attachments() {
    let (_temp_dir, post) = create_root();
    let attachments = json!([{ "name": "shot.png", "size": 1, "sha256": "0".repeat(64) }]);
    let fields = json!({ "content": { "text": "Look" }, "attachments": attachments });
    write_message(&post, "cy/inbox", 5, "bob", fields);
    let frame = TestUi::new(&post).render_frame(80, 24).to_string();
    assert!(frame.contains("attachment: shot.png (1 byte)"), "{frame}");
}

#[test]
fn enter_shows_thread() {
    let (_temp_dir, post) = create_root();
    assert_snapshot!("thread", TestUi::new(&post).press_keys([End, Enter]).render_frame(80, 24));
}

#[test]
fn thread_includes_topic_and_nested_replies() {
    let (_temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    let title = |ui: &mut TestUi| ui.app.preview.take().unwrap().title;
    write_message(
        &post,
        "cy/inbox",
        5,
        "bob",
        json!({ "content": { "text": "Me too" }, "topic": "ops" }),
    );
    assert_eq!(title(ui.press_keys([Enter])), "Thread: 2 messages");
    write_message(
        &post,
        "bob/inbox",
        6,
        "ann",
        json!({ "content": { "text": "Go" }, "in_reply_to": format_id(2) }),
    );
    write_message(
        &post,
        "ann/inbox",
        7,
        "bob",
        json!({ "content": { "text": "Ok" }, "in_reply_to": format_id(6) }),
    );
    assert_eq!(title(ui.press_keys([End])), "Thread: 4 messages");
}

#[test]
fn search_matches_bodies_and_new_messages() {
    let (_temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    assert_snapshot!(
        "search",
        ui.press_keys("/NEEDLE".chars().map(Char)).press_keys([Enter]).render_frame(80, 24)
    );
    write_message(&post, "bob/inbox", 5, "ann", build_text_fields("another needle"));
    ui.run_workers();
    assert_eq!(ui.app.rows.len(), 2);
    assert_eq!(ui.press_keys([Esc]).app.rows.len(), 5);
}

#[test]
fn agent_filter_includes_received_and_sent_messages() {
    let (_temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    assert_eq!(ui.press_keys([Right, Right]).app.rows.len(), 2);
    assert_eq!(ui.app.tasks.len(), 1);
    assert_eq!(ui.press_keys([Right, Right]).app.tasks.len(), 0);
}

#[test]
fn enter_on_task_shows_its_messages() {
    let (_temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    assert_snapshot!("tasks", ui.press_keys([Tab]).render_frame(80, 8));
    write_message(
        &post,
        "bob/inbox",
        5,
        "ann",
        json!({ "content": { "text": "Go", "task_id": "T-10" } }),
    );
    write_message(
        &post,
        "bob/inbox",
        6,
        "ann",
        json!({ "content": { "text": "Stop", "task_id": "t-1" } }),
    );
    assert_eq!(ui.press_keys([Enter]).app.rows.len(), 3);
    assert!(ui.render_frame(80, 24).to_string().contains("Messages about T-1 1/3"));
    assert_eq!(ui.press_keys([Esc]).app.rows.len(), 6);
}

#[test]
fn status_tab_lists_problems() {
    let (temp_dir, post) = create_root();
    let invalid_file = temp_dir.path().join("bob/inbox/half.json");
    fs::write(&invalid_file, "{").unwrap();
    let file = File::options().write(true).open(invalid_file).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
    assert_snapshot!("status", TestUi::new(&post).press_keys([Char('3')]).render_frame(80, 16));
}

#[test]
fn selection_follows_new_messages_only_in_top_row() {
    let (temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    write_message(&post, "bob/inbox", 5, "ann", build_text_fields("five"));
    write_message(&post, "bob/inbox", 6, "ann", build_text_fields("six"));
    ui.run_workers();
    assert_eq!(ui.selected_subject(), "six");

    ui.press_keys([Down]);
    write_message(&post, "bob/inbox", 7, "ann", build_text_fields("seven"));
    let bob = temp_dir.path().join("bob");
    fs::rename(bob.join("inbox/5.json"), bob.join("archive/5.json")).unwrap();
    ui.run_workers();
    assert_eq!((ui.selected_subject(), ui.app.rows.len()), ("five", 7));
    assert!(ui.app.preview.unwrap().text.contains("archive of bob"));
}

#[test]
fn deleted_message_is_removed_and_next_scan_is_unchanged() {
    let (temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    fs::remove_file(temp_dir.path().join("cy/inbox/3.json")).unwrap();
    ui.run_workers();
    ui.run_workers();
    assert_eq!(ui.app.rows.len(), 3);
    assert!(ui.indexer.scan().unwrap().is_none());
}

#[test]
fn long_body_scrolls_to_end() {
    let (_temp_dir, post) = create_root();
    write_message(
        &post,
        "bob/inbox",
        5,
        "ann",
        build_text_fields(&("a line\n".repeat(30) + "the end")),
    );
    let mut ui = TestUi::new(&post);
    assert!(!ui.render_frame(80, 24).to_string().contains("the end"));
    assert!(ui.press_keys([Char(' '); 9]).render_frame(80, 24).to_string().contains("the end"));
}

#[test]
fn color_can_be_disabled() {
    let (_temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    for color in [true, false] {
        ui.app.color = color;
        let frame = ui.render_frame(80, 24);
        let mut colors = frame.buffer().content.iter().flat_map(|cell| [cell.fg, cell.bg]);
        assert_eq!(colors.any(|color| color != Color::Reset), color);
    }
}

#[test]
fn every_tab_renders_at_any_size() {
    let (_temp_dir, post) = create_root();
    let mut ui = TestUi::new(&post);
    for _ in 0..3 {
        ui.press_keys([End, Tab]);
        for (width, height) in [(0, 0), (1, 1), (3, 5), (12, 3), (12, 4), (20, 8), (300, 90)] {
            let frame = ui.render_frame(width, height);
            let text: String = frame.buffer().content.iter().map(|cell| cell.symbol()).collect();
            assert_eq!(text.contains("agentpost"), width >= 12);
        }
    }
}

#[test]
fn status_tab_shows_relay_status() {
    let (temp_dir, _) = create_root();
    let settings = "[relay]\nurl = \"nats://127.0.0.1:4222\"\nremote = [\"dee\"]\n";
    fs::write(temp_dir.path().join("config.toml"), settings).unwrap();
    let post = Post::new(Root::open(temp_dir.path()).unwrap()).unwrap();
    let frame = TestUi::new(&post).press_keys([Char('3')]).render_frame(80, 24).to_string();
    for part in ["1 problem", "relay: not running", "remote agents: dee", "fix: agentpost relay"] {
        assert!(frame.contains(part), "{part:?} is not in\n{frame}");
    }
}

#[test]
fn narrow_layout_keeps_rows_distinguishable() {
    let (_temp_dir, post) = create_root();
    for number in [5, 6] {
        let task = json!({ "task_id": format!("統合❤️-THE-STATUS-DEFINITIONS-00{number}"), "description": "Merge" });
        let fields = json!({ "type": "task_assignment", "content": task, "timestamp": "2026-05-03T09:00:00Z" });
        write_message(&post, "bob/inbox", number, "ann", fields);
    }
    let mut ui = TestUi::new(&post);
    let mail = ui.render_frame(80, 24).to_string();
    assert!(mail.contains("2026-05-03 inbox") && mail.contains("09:04:00   inbox"), "{mail}");
    let tasks = ui.press_keys([Tab]).render_frame(80, 24).to_string();
    assert!(tasks.contains("…INITIONS-005") && tasks.contains("…INITIONS-006"), "{tasks}");
}

#[test]
fn status_tab_indicates_hidden_agents() {
    let (_temp_dir, post) = create_root();
    for number in 0..30 {
        post.root()
            .create_mailbox(&format!("worker-with-a-long-name-{number}").parse().unwrap())
            .unwrap();
    }
    let status = TestUi::new(&post).press_keys([Char('3')]).render_frame(80, 24).to_string();
    assert!(status.contains("Agents: 33, ←→ for the rest") && status.contains("SEEN"), "{status}");
}

#[test]
fn tabs_show_deferred_and_cancelled_tasks() {
    let (_temp_dir, post) = create_root();
    let [ann, cy] = ["ann", "cy"].map(|name| name.parse().unwrap());
    post.root().mailbox(&cy).unwrap().mark_as_queue().unwrap();
    for (number, task_id, dependency) in [(5, "T-2", "T-1"), (6, "T-3", "T-2")] {
        let task = json!({ "task_id": task_id, "description": "Test", "depends_on": [dependency] });
        let fields = json!({ "type": "task_assignment", "content": task });
        write_message(&post, "cy/inbox", number, "ann", fields);
    }
    assert_eq!(post.poll(&cy).unwrap().len(), 1);
    let mut ui = TestUi::new(&post);
    let assert_tab_has = |ui: &mut TestUi, tab: char, parts: &[&str]| {
        let frame = ui.press_keys([Char(tab)]).render_frame(120, 24).to_string();
        parts.iter().for_each(|part| assert!(frame.contains(part), "{part:?} is not in\n{frame}"));
    };
    assert_tab_has(&mut ui, '1', &["deferred"]);
    assert_tab_has(&mut ui, '2', &["waits for T-1", "waits for T-2"]);
    assert_tab_has(&mut ui, '3', &["cy    queue", "DEFERRED", "No problems"]);

    post.cancel(&ann, "T-2", Some("Obsolete")).unwrap();
    assert_tab_has(&mut ui, '1', &["cancelled"]);
    assert_tab_has(&mut ui, '2', &["Obsolete", "waits for T-2 (cancelled)"]);
    assert_tab_has(&mut ui, '3', &["T-3 waits for T-2 (cancelled)"]);
}

fn render_status_tab(post: &Post) -> String {
    TestUi::new(post).press_keys([Char('3')]).render_frame(100, 24).to_string()
}

#[test]
fn status_tab_shows_presence_and_reservations_apart_from_problems() {
    let (temp_dir, post) = create_root();
    let bob = "bob".parse().unwrap();
    let _presence = post.hold_presence(&bob, AgentState::Waiting);
    let path = RepositoryPath::find_top(post.root(), temp_dir.path()).join("src/a.rs");
    post.reserve(&bob, &[path], &ReserveOptions::default()).unwrap();
    let frame = render_status_tab(&post);
    let (agents, problems) = frame.split_once("No problems").unwrap();
    assert!(
        agents.lines().any(|line| line.contains("│bob") && line.contains("waiting")),
        "{frame}"
    );
    assert!(agents.contains("bob: reserved src/a.rs") && !problems.contains("bob"), "{frame}");
}

#[test]
fn status_tab_reports_failed_and_blocked_work() {
    let build_report = |content| json!({ "type": "task_status", "content": content });
    let failed = json!({ "task_id": "T-1", "status": "failed" });
    let blocked = json!({ "tag": "BLOCKED", "identifier": "T-1", "summary": "No key" });
    for (directory, fields, expected) in [
        ("ann/failed", build_text_fields("x"), "Problems: 1 failed message"),
        ("ann/archive", build_report(failed), "Problems: 1 failed task"),
        (
            "ann/archive",
            json!({ "type": "report", "content": blocked }),
            "Problems: 1 blocked task",
        ),
    ] {
        let (temp_dir, post) = create_root();
        fs::create_dir_all(temp_dir.path().join(directory)).unwrap();
        write_message(&post, directory, 5, "bob", fields);
        let frame = render_status_tab(&post);
        assert!(frame.contains(expected) && !frame.contains("No problems"), "{frame}");
    }
}

#[test]
fn status_tab_is_not_clear_before_loading_or_after_a_read_error() {
    assert_eq!(App::new(None, true).describe_problems(), "Loading…");
    let (temp_dir, post) = create_root();
    fs::create_dir_all(temp_dir.path().join(".work")).unwrap();
    fs::write(temp_dir.path().join(".work/reservations.jsonl"), "{").unwrap();
    let frame = render_status_tab(&post);
    assert!(frame.contains("1 problem") && !frame.contains("No problems"), "{frame}");
}
