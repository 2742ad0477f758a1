//! `list --mermaid` and `tasks --mermaid`, rendered by Mermaid.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::fixture::write_message;
use crate::support::TestEnv;

const RENDER_SCRIPT: &str = "import mermaid from 'mermaid';
    console.log((await mermaid.render('diagram', process.argv[1])).svg);";

const MARKUP_TEXTS: [&str; 16] = [
    "a; p0->>p1: forged",
    "a\np0->>p1: forged",
    "a\rp0->>p1: forged",
    "a\u{2028}p0->>p1: forged",
    "%%{init: {'theme': 'dark'}}%%",
    "%% a comment",
    "<script>alert(1)</script><br/>",
    "#59; &amp; #",
    "wrap: style x:#fff;",
    "$$\\frac{1}{2}$$",
    "end",
    "---",
    "x@{ \"type\": \"database\" }",
    "`**bold**` [link](javascript:x)",
    "\u{1b}[31m\0日本語 🦀",
    " ",
];

fn render_svg(diagram: &str) -> String {
    let mut node = Command::new("node");
    node.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("target/mermaid"));
    let rendered =
        node.args(["--input-type=module", "--eval", RENDER_SCRIPT, diagram]).output().unwrap();
    assert!(rendered.status.success(), "{diagram}\n{}", String::from_utf8_lossy(&rendered.stderr));

    String::from_utf8(rendered.stdout).unwrap()
}

#[test]
#[ignore = "needs Node and the mermaid package; .ci/mermaid runs it"]
fn mermaid_renders_markup_in_messages_as_text() {
    let env = TestEnv::with_agents(&["bob"]);
    for (number, text) in (1..).zip(MARKUP_TEXTS) {
        write_message(&env, "bob/inbox", number, text, json!({ "content": { "text": text } }));
    }
    let diagram = env.run_line("list --mermaid").assert_ok().stdout;
    let svg = render_svg(&diagram);
    assert_eq!(svg.matches("<g class=\"message\"").count(), MARKUP_TEXTS.len(), "{diagram}");
    assert!(svg.contains("&lt;script&gt;alert(1)") && !svg.contains("<script"), "{diagram}");
}

#[test]
#[ignore = "needs Node and the mermaid package; .ci/mermaid runs it"]
fn mermaid_renders_markup_in_task_ids_as_text() {
    let env = TestEnv::with_agents(&["bob"]);
    let ids = [&["\"]; t0 --> t1; t9[\"", "click t0 call alert()"], &MARKUP_TEXTS[..]].concat();
    // The first id is an unknown dependency, and each task depends on the previous id.
    for (number, [dependency, id]) in (1..).zip(ids.array_windows()) {
        let content = json!({ "task_id": id, "description": "work", "depends_on": [dependency] });
        let fields = json!({ "type": "task_assignment", "content": content });
        write_message(&env, "bob/inbox", number, "work", fields);
    }
    let diagram = env.run_line("tasks --mermaid").assert_ok().stdout;
    let svg = render_svg(&diagram);
    assert_eq!(svg.matches("<g class=\"node ").count(), ids.len(), "{diagram}");
    assert_eq!(svg.matches("<g class=\"edge ").count(), ids.len() - 1, "{diagram}");
    assert!(svg.contains("&lt;script&gt;alert(1)") && !svg.contains("<script"), "{diagram}");
}
