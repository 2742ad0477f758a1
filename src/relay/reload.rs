//! Reloads the settings. Other commands read them on every run, and the relay must agree with them
//! on which agents are remote.

use std::sync::Arc;
use std::time::Duration;

use agentpost::internal::find_project_file_of_root;
use agentpost::post::Post;
use agentpost::store::Root;
use anyhow::Result;
use tokio::sync::Notify;
use tracing::info;

use super::connection::Connection;
use super::log::WarningLog;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct ConfigLoader {
    root: Root,
    /// The contents of the settings files at the last successful load.
    loaded_config: Vec<u8>,
    warnings: WarningLog,
    wake: Arc<Notify>,
}

impl ConfigLoader {
    pub fn new(root: &Root, wake: &Arc<Notify>) -> Self {
        let (root, wake) = (root.clone(), Arc::clone(wake));
        Self { root, loaded_config: Vec::new(), warnings: WarningLog::default(), wake }
    }

    pub fn load(&mut self) -> Result<Connection> {
        let config = self.read_config();
        let connection = Connection::new(Post::new(Root::open(self.root.path())?)?, &self.wake)?;
        (self.loaded_config, self.warnings) = (config, WarningLog::default());
        Ok(connection)
    }

    /// Waits for a changed, valid configuration. Fails if the root is moved or deleted.
    pub async fn wait_for_change(&mut self) -> Result<Connection> {
        loop {
            self.root.check_exists()?;
            if self.read_config() != self.loaded_config {
                match self.load() {
                    Ok(connection) => {
                        info!("reloaded config.toml");
                        return Ok(connection);
                    }
                    Err(error) => {
                        self.warnings.log([format!("keeping the old settings: {error:#}")])
                    }
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn read_config(&self) -> Vec<u8> {
        let own_file = self.root.path().join("config.toml");
        let files = [own_file].into_iter().chain(find_project_file_of_root(self.root.path()));
        files.flat_map(|file| std::fs::read(file).unwrap_or_default()).collect()
    }
}
