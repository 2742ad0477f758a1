//! A real `nats-server` on loopback.

use std::fs;
use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use async_nats::ConnectOptions;
use async_nats::jetstream::stream;
use tempfile::TempDir;

use crate::background::BackgroundProcess;

pub const MAX_PAYLOAD_SETTING: &str = "max_payload: 2MB";

pub struct Server {
    pub process: BackgroundProcess,
    port: u16,
    directory: TempDir,
    environment: Environment,
}

type Environment = Vec<(&'static str, String)>;

impl Server {
    pub fn start(settings: &str) -> Self {
        Self::start_with_environment(settings, Vec::new())
    }

    pub fn start_with_environment(settings: &str, environment: Environment) -> Self {
        let (directory, port) = (TempDir::new().unwrap(), find_free_port());
        let config = format!("listen: 127.0.0.1:{port}\n{settings}\n");
        fs::write(directory.path().join("nats.conf"), config).unwrap();
        Self { process: launch(&directory, &environment), port, directory, environment }
    }

    pub fn start_cluster() -> Vec<Self> {
        let ports = [find_free_port(), find_free_port(), find_free_port()];
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}")).join(", ");
        let node = |(index, port)| {
            let cluster = format!("name: test, listen: \"127.0.0.1:{port}\", routes: [{routes}]");
            Self::start(&format!("server_name: n{index}\ncluster {{ {cluster} }}"))
        };
        ports.into_iter().enumerate().map(node).collect()
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// The major and minor version.
    pub fn read_version() -> [u32; 2] {
        let output = create_command().arg("-v").output().unwrap().stdout;
        let version = String::from_utf8(output).unwrap();
        let mut numbers = version.split(['v', '.']).filter_map(|part| part.parse().ok());
        [numbers.next().unwrap(), numbers.next().unwrap()]
    }

    pub fn fetch_stream_info(&self, options: ConnectOptions) -> stream::Info {
        block_on(async {
            let jetstream = async_nats::jetstream::new(options.connect(self.url()).await.unwrap());
            jetstream.get_stream("agentpost").await.unwrap().cached_info().clone()
        })
    }

    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.directory, &self.environment);
    }

    pub fn restart_with_empty_store(&mut self) {
        self.process.kill();
        fs::remove_dir_all(self.directory.path().join("jetstream")).unwrap();
        self.process = launch(&self.directory, &self.environment);
    }
}

fn create_command() -> Command {
    let mut command = Command::new("nats-server");
    // Debian installs it in /usr/sbin, which is only on the superuser's PATH.
    command.env_clear().env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
    command
}

fn launch(directory: &TempDir, environment: &Environment) -> BackgroundProcess {
    let mut command = create_command();
    command.envs(environment.iter().cloned());
    command.args(["-js", "-c", "nats.conf", "-sd"]).arg(directory.path());
    command.current_dir(directory.path()).env("HOME", directory.path());
    let server = BackgroundProcess::start(command);
    server.wait_for_stderr("Server is ready");
    server
}

/// Returns a port below the ephemeral range, so that it is still free after a restart.
fn find_free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || std::process::id() % 100 * 100 + TRIED.fetch_add(1, Ordering::Relaxed);
    let mut ports = std::iter::repeat_with(|| 20_000 + (next() % 10_000) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Runs `future` on a new single-threaded runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
