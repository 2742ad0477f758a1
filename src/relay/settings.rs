//! The `[relay]` table, validated before any connection attempt.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use agentpost::internal::RelayConfig;
use agentpost::store::{self, Root};
use async_nats::{ConnectOptions, ServerAddr};

use super::credentials::load_credentials;

const DEFAULT_STREAM: &str = "agentpost";

/// Does not implement `Debug`, because it contains secrets.
pub struct Settings {
    pub servers: Vec<ServerAddr>,
    pub connect_options: ConnectOptions,
    pub stream_name: String,
    pub replicas: usize,
    /// Zero means no limit.
    pub max_bytes: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Transport {
    Tls,
    PlainOnLoopback,
    PlainAnywhere,
}

impl Settings {
    pub fn load(root: &Root) -> Result<Self, store::Error> {
        let config = root.config().relay.clone().unwrap_or_default();
        Self::new(&config, root.path()).map_err(|reason| store::Error::Config {
            path: root.path().join("config.toml"),
            reason,
        })
    }

    fn new(config: &RelayConfig, root: &Path) -> Result<Self, String> {
        let servers = parse_servers(config)?;
        let transport = select_transport(config, &servers)?;
        let mut options = load_credentials(config, root)?;
        options = match transport {
            Transport::Tls => options.require_tls(true),
            // A server could advertise others that are not on this machine.
            Transport::PlainOnLoopback => options.ignore_discovered_servers(),
            Transport::PlainAnywhere => options,
        };
        let resolve = |path: &PathBuf| require_readable(root.join(path));
        if let Some(path) = &config.ca_file {
            options = options.add_root_certificates(resolve(path)?);
        }
        options = match (&config.cert_file, &config.key_file) {
            (Some(cert), Some(key)) => {
                options.add_client_certificate(resolve(cert)?, resolve(key)?)
            }
            (None, None) => options,
            _ => return Err("relay.cert_file and relay.key_file must be set together".to_owned()),
        };
        Ok(Self {
            servers,
            connect_options: options,
            stream_name: config.stream.as_ref().map_or(DEFAULT_STREAM, |it| it.as_str()).to_owned(),
            replicas: config.replicas.map_or(1, |count| count.get().into()),
            max_bytes: config.max_bytes.map_or(0, |bytes| bytes.try_into().unwrap_or(i64::MAX)),
        })
    }
}

/// No error includes a URL, because it could contain a password.
fn parse_servers(config: &RelayConfig) -> Result<Vec<ServerAddr>, String> {
    let urls = config.url.as_ref().ok_or(
        "the relay needs a [relay] table with a url, such as url = \"nats://127.0.0.1:4222\"",
    )?;
    if urls.contains('@') {
        return Err("relay.url must not contain credentials; use user and password_file".to_owned());
    }
    let is_supported = |server: &ServerAddr| !server.is_websocket() && !server.host().is_empty();
    let servers: Option<_> =
        urls.split(',').map(|url| url.trim().parse().ok().filter(is_supported)).collect();
    servers.ok_or_else(|| "relay.url must be nats://HOST:PORT or tls://HOST:PORT".to_owned())
}

fn select_transport(config: &RelayConfig, servers: &[ServerAddr]) -> Result<Transport, String> {
    let has_certificate = config.ca_file.is_some() || config.cert_file.is_some();
    if has_certificate || servers.iter().any(ServerAddr::tls_required) {
        return Ok(Transport::Tls);
    }
    match servers.iter().map(ServerAddr::host).find(|host| !is_loopback(host)) {
        _ if config.allow_plaintext => Ok(Transport::PlainAnywhere),
        None => Ok(Transport::PlainOnLoopback),
        Some(host) => Err(format!(
            "the connection to {host} would be unencrypted; use a tls:// url, or set allow_plaintext = true under [relay]"
        )),
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn require_readable(path: PathBuf) -> Result<PathBuf, String> {
    match std::fs::File::open(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_for_url(url: &str, allow_plaintext: bool) -> Option<Transport> {
        let mut config = RelayConfig::default();
        (config.url, config.allow_plaintext) = (Some(url.to_owned()), allow_plaintext);
        select_transport(&config, &parse_servers(&config).unwrap()).ok()
    }

    #[test]
    fn loopback_allows_plaintext_by_default() {
        for url in ["nats://127.0.0.1:4222", "localhost", "nats://[::1]:1, nats://127.0.0.2:2"] {
            assert_eq!(select_for_url(url, false), Some(Transport::PlainOnLoopback), "{url}");
        }
    }

    #[test]
    fn other_hosts_require_allow_plaintext() {
        for url in ["nats://mail.invalid", "192.0.2.1", "localhost,127.0.0.1.invalid"] {
            assert_eq!(select_for_url(url, false), None, "{url}");
            assert_eq!(select_for_url(url, true), Some(Transport::PlainAnywhere), "{url}");
        }
    }

    #[test]
    fn one_tls_url_requires_tls_for_all_servers() {
        assert_eq!(select_for_url("tls://a.invalid,nats://b.invalid", true), Some(Transport::Tls));
    }
}
