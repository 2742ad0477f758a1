//! Interleaved timing, so that changes in system load affect all candidates equally.

use std::time::Duration;

use anyhow::Result;

use crate::bench::sync_disks;
use crate::table::{Measurement, Row, Unit};

/// The first candidate is agentpost.
pub struct Comparison<'a> {
    candidates: Vec<Candidate<'a>>,
}

struct Candidate<'a> {
    name: &'static str,
    measure: Box<dyn Fn() -> Result<Duration> + 'a>,
}

pub struct Timings {
    samples: Vec<(&'static str, Vec<Duration>)>,
}

impl<'a> Comparison<'a> {
    pub fn new(agentpost: impl Fn() -> Result<Duration> + 'a) -> Self {
        Self { candidates: Vec::new() }.against("agentpost", agentpost)
    }

    pub fn against(
        mut self,
        name: &'static str,
        measure: impl Fn() -> Result<Duration> + 'a,
    ) -> Self {
        self.candidates.push(Candidate { name, measure: Box::new(measure) });
        self
    }

    pub fn run(self, rounds: usize) -> Result<Timings> {
        sync_disks()?;
        let count = self.candidates.len();
        let mut samples: Vec<_> =
            self.candidates.iter().map(|candidate| (candidate.name, Vec::new())).collect();
        for round in 0..rounds {
            // Rotates the order, because each process is affected by the previous one.
            for index in (round..round + count).map(|index| index % count) {
                samples[index].1.push((self.candidates[index].measure)()?);
            }
        }
        Ok(Timings { samples })
    }
}

impl Timings {
    /// Appends the samples of another comparison of the same candidates.
    pub fn append(&mut self, other: Self) {
        for ((_, samples), (_, other_samples)) in self.samples.iter_mut().zip(other.samples) {
            samples.extend(other_samples);
        }
    }

    pub fn medians(&self, operation: &str) -> Row {
        self.row(operation, median)
    }

    /// Reports only the first sample, for which each tool's cache is cold.
    pub fn first_samples(&self, operation: &str) -> Row {
        self.row(&format!("{operation}, first call"), |samples| samples[0])
    }

    fn row(&self, operation: &str, select: fn(&[Duration]) -> Duration) -> Row {
        let measurements = self
            .samples
            .iter()
            .map(|(name, samples)| Measurement { name, value: milliseconds(select(samples)) });
        Row::new(operation, Unit::Milliseconds, measurements)
    }
}

pub fn median(samples: &[Duration]) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[sorted.len() / 2]
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
