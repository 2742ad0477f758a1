//! `--search` and Unicode normalization.

use crate::support::{TestEnv, envelope};

#[test]
fn search_matches_normalized_text_in_files_and_packs() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let texts = ["open cafe\u{301}.txt", "a \u{212a}ic\u{212a} test", "at 300 \u{212a} today"];
    for number in 0..200 {
        // Far enough apart to be in different frames of a pack.
        let text =
            texts.get(number as usize / 70).filter(|_| number % 70 == 0).unwrap_or(&"filler");
        let file = envelope(number, text).to_string().replace("300 \u{212a}", "300 \\u212A");
        env.write_aged_root_file(&format!("bob/archive/{number:03}.json"), file);
    }
    for is_packed in [false, true] {
        for (search, expected) in [
            ("café.txt", &texts[..1]),
            ("cafe", &[]),
            ("kick test", &texts[1..2]),
            ("300 K today", &texts[2..]),
        ] {
            let records = env.run(&["list", "--json", "--search", search]).assert_ok().records();
            let found: Vec<_> = records.iter().map(|record| &record["content"]["text"]).collect();
            assert_eq!(found, expected, "{search}, packed: {is_packed}");
        }
        env.run_line("prune --keep 0").assert_ok();
        assert!(env.list_names("bob/archive").is_empty());
    }
}
