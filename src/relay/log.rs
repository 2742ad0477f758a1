//! The relay's log, on stderr.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::json;
use tracing::{Event, Level, Subscriber, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

pub fn init(is_verbose: bool, is_json: bool) {
    // Events of dependencies are filtered out, because they could contain credentials.
    let level = if is_verbose { Level::DEBUG } else { Level::INFO };
    let log = tracing_subscriber::registry().with(Targets::new().with_target("agentpost", level));
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let layer = layer.log_internal_errors(false);
    if is_json {
        log.with(layer.event_format(JsonLine)).init();
    } else {
        log.with(layer.with_target(false)).init();
    }
}

/// Formats `error` with its causes, except those that the NATS client already included.
pub fn format_error_chain(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Deduplicates the warnings of a repeated operation.
#[derive(Default)]
pub struct WarningLog {
    previous: BTreeSet<String>,
}

impl WarningLog {
    /// Logs the `warnings` that were not passed to the previous call.
    pub fn log(&mut self, warnings: impl IntoIterator<Item: fmt::Display>) {
        // A warning can contain text from another machine, which must not be able to forge log lines.
        let lines = warnings.into_iter().map(|it| it.to_string().replace(char::is_control, " "));
        let current: BTreeSet<String> = lines.collect();
        current.difference(&self.previous).for_each(|warning| warn!("{warning}"));
        self.previous = current;
    }
}

/// The format of stderr under `--json`, which is the same for every command.
struct JsonLine;

impl<S, N> FormatEvent<S, N> for JsonLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut writer: Writer,
        event: &Event,
    ) -> fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        let level = if *event.metadata().level() <= Level::WARN { "warning" } else { "note" };
        writeln!(
            writer,
            "{}",
            json!({ level: { "code": "relay", "message": message, "hint": "" } })
        )
    }
}
