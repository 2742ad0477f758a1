//! GitHub annotations and JUnit XML. Both escape message text.

use std::io;

use agentpost::format::Problem;
use quick_xml::Writer;
use quick_xml::events::BytesText;

use crate::output::escape::escape_ci_commands;

/// Renders `problem` as a GitHub Actions workflow command.
pub fn render_annotation(path: &str, problem: &Problem, strict: bool) -> String {
    let escape_data = |text: &str| escape_ci_commands(text).replace('%', "%25");
    let file = escape_data(path.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
    let Problem { line, column, code, message, hint, .. } = problem;
    let level = if strict || problem.is_error() { "error" } else { "warning" };
    format!(
        "::{level} file={file},line={line},col={column},title={code}::{}%0A{}\n",
        escape_data(message),
        escape_data(hint)
    )
}

/// A JUnit report with a test case for each file.
#[derive(Default)]
pub struct Junit {
    cases: Vec<u8>,
    tests: usize,
    failures: usize,
}

impl Junit {
    pub fn add(&mut self, path: &str, passes: bool, diagnostics: &str) -> io::Result<()> {
        self.tests += 1;
        self.failures += usize::from(!passes);
        // XML cannot represent these two characters. Control characters are already escaped.
        let to_xml_text = |text: &str| text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        let (name, diagnostics) =
            (to_xml_text(&escape_ci_commands(path)), to_xml_text(diagnostics));
        let mut writer = Writer::new(&mut self.cases);
        let case = writer
            .create_element("testcase")
            .with_attributes([("classname", "agentpost"), ("name", &name)]);
        if diagnostics.is_empty() {
            case.write_empty()?;
        } else {
            case.write_inner_content(|writer| {
                let summary = ("message", diagnostics.lines().next().unwrap_or_default());
                let element = match passes {
                    true => writer.create_element("system-out"),
                    false => writer.create_element("failure").with_attribute(summary),
                };
                element.write_text_content(BytesText::new(&diagnostics)).map(drop)
            })?;
        }
        self.cases.push(b'\n');
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<String> {
        let (counts, cases) = (
            format!(r#"tests="{}" failures="{}""#, self.tests, self.failures),
            String::from_utf8(self.cases)?,
        );
        Ok(format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n\
             <testsuite name=\"agentpost validate\" {counts}>\n{cases}</testsuite>\n</testsuites>\n"
        ))
    }
}
