//! The Markdown table: measurements, ratios and results.

use std::fmt;

pub const HEADER: &str =
    "| Operation | agentpost | Beside | Ratio | Target | Result |\n|---|--:|---|--:|---|---|";

/// A measured cost. Lower is better.
pub struct Measurement {
    pub name: &'static str,
    pub value: f64,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Milliseconds,
    Microseconds,
    Megabytes,
    Count,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The named measurement divided by agentpost's is at least this factor.
    Speedup(&'static str, f64),
    /// agentpost's measurement divided by the named one is at most this factor.
    Within(&'static str, f64),
    AtMost(f64),
}

pub struct Row {
    operation: String,
    unit: Unit,
    measurements: Vec<Measurement>,
    target: Option<Target>,
}

impl Row {
    /// The first measurement is agentpost's.
    pub fn new(
        operation: &str,
        unit: Unit,
        measurements: impl IntoIterator<Item = Measurement>,
    ) -> Self {
        Self {
            operation: operation.into(),
            unit,
            measurements: measurements.into_iter().collect(),
            target: None,
        }
    }

    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Without a target, returns the speedup over the first peer.
    fn ratio(&self, baseline: f64) -> Option<f64> {
        let find_value = |name| {
            self.measurements
                .iter()
                .find(|measurement| measurement.name == name)
                .map(|measurement| measurement.value)
        };
        match self.target {
            Some(Target::Speedup(name, _)) => Some(find_value(name)? / baseline),
            Some(Target::Within(name, _)) => Some(baseline / find_value(name)?),
            Some(Target::AtMost(_)) => None,
            None => Some(self.measurements.get(1)?.value / baseline),
        }
    }

    fn result(&self, baseline: f64) -> &'static str {
        let met = match (self.target, self.ratio(baseline)) {
            (None, _) => return "",
            (Some(Target::AtMost(limit)), _) => baseline <= limit,
            (Some(_), None) => return "no peer",
            (Some(Target::Speedup(_, factor)), Some(ratio)) => ratio >= factor,
            (Some(Target::Within(_, factor)), Some(ratio)) => ratio <= factor,
        };
        if met { "met" } else { "**missed**" }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((baseline, others)) = self.measurements.split_first() else { return Ok(()) };
        let others: Vec<_> = others
            .iter()
            .map(|other| format!("{} {}", other.name, self.unit.format_value(other.value)))
            .collect();
        let cells = [
            self.operation.clone(),
            self.unit.format_value(baseline.value),
            others.join(", "),
            self.ratio(baseline.value).map_or_default(|ratio| format!("{ratio:.2}×")),
            self.target.map_or_default(|target| target.to_string()),
            self.result(baseline.value).into(),
        ];
        write!(f, "| {} |", cells.join(" | "))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Speedup(name, factor) => write!(f, "{factor}× better than {name}"),
            Self::Within(name, factor) => write!(f, "at most {factor}× {name}"),
            Self::AtMost(limit) => write!(f, "at most {limit}"),
        }
    }
}

impl Unit {
    fn format_value(self, value: f64) -> String {
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        match self {
            Self::Milliseconds => format!("{value:.decimals$} ms"),
            Self::Microseconds => format!("{value:.decimals$} µs"),
            Self::Megabytes => format!("{value:.decimals$} MB"),
            Self::Count => format!("{value:.0}"),
        }
    }
}
