//! A common interface for the benchmarked mailbox tools.

mod agent_mail;
mod agentpost;
mod hcom;
mod mblaze;

use std::iter;
use std::time::Duration;

use anyhow::{Result, ensure};

pub use self::agent_mail::AgentMail;
pub use self::agentpost::Agentpost;
pub use self::hcom::Hcom;
pub use self::mblaze::Mblaze;
use crate::comparison::Comparison;
use crate::corpus::TestMessage;
use crate::process::Process;
use crate::table::{Measurement, Row, Unit};

/// One tool's mailbox. A `count` is the number of messages that the command must print.
pub trait Tool: Sync {
    fn name(&self) -> &'static str;
    fn send(&self, message: &TestMessage) -> Process;
    fn check_empty(&self) -> Process;
    fn take_next(&self) -> Process;
    fn print_all(&self, count: usize) -> Process;
    fn consume_all(&self, count: usize) -> Result<Duration>;
    fn thread(&self, topic: &str, count: usize) -> Process;
    fn search(&self, word: &str, count: usize) -> Process;
    fn count_pending(&self) -> Result<usize>;

    /// Lists messages in every state. Only agentpost has a separate command for this.
    fn list_all(&self, count: usize) -> Process {
        self.print_all(count)
    }

    fn ensure_pending(&self, expected: usize) -> Result<()> {
        let pending = self.count_pending()?;
        ensure!(
            pending == expected,
            "{} has {pending} pending messages, expected {expected}",
            self.name()
        );
        Ok(())
    }
}

/// agentpost and the installed peers, loaded with the same messages.
pub struct ToolSet {
    pub agentpost: Agentpost,
    pub hcom: Option<Hcom>,
    pub mblaze: Option<Mblaze>,
}

impl ToolSet {
    pub fn compare<'a>(
        &'a self,
        measure: impl Fn(&dyn Tool) -> Result<Duration> + Copy + 'a,
    ) -> Comparison<'a> {
        let agentpost = Comparison::new(move || measure(&self.agentpost));
        self.peers().fold(agentpost, |comparison, peer| {
            comparison.against(peer.name(), move || measure(peer))
        })
    }

    /// Measures a deterministic quantity once for each tool.
    pub fn measure_once(
        &self,
        operation: &str,
        unit: Unit,
        measure: impl Fn(&dyn Tool) -> Result<f64>,
    ) -> Result<Row> {
        let measurements =
            self.iter().map(|tool| Ok(Measurement { name: tool.name(), value: measure(tool)? }));
        Ok(Row::new(operation, unit, measurements.collect::<Result<Vec<_>>>()?))
    }

    pub fn ensure_pending(&self, expected: usize) -> Result<()> {
        self.iter().try_for_each(|tool| tool.ensure_pending(expected))
    }

    fn iter(&self) -> impl Iterator<Item = &dyn Tool> {
        iter::once(&self.agentpost as &dyn Tool).chain(self.peers())
    }

    fn peers(&self) -> impl Iterator<Item = &dyn Tool> {
        let hcom = self.hcom.iter().map(|hcom| hcom as &dyn Tool);
        hcom.chain(self.mblaze.iter().map(|mblaze| mblaze as &dyn Tool))
    }
}
