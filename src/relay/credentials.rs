//! Authentication to the server. Secrets come from environment variables, or else from files.

use std::path::{Path, PathBuf};

use agentpost::internal::RelayConfig;
use async_nats::ConnectOptions;

/// Returns connect options that contain the configured credentials. No error includes a secret.
pub fn load_credentials(config: &RelayConfig, root: &Path) -> Result<ConnectOptions, String> {
    let read_variable =
        |name| std::env::var(format!("AGENTPOST_NATS_{name}")).ok().filter(|it| !it.is_empty());
    let read_secret = |name, file: &Option<PathBuf>| match (read_variable(name), file) {
        (None, Some(path)) => read_secret_file(&root.join(path)).map(Some),
        (value, _) => Ok(value),
    };
    let mut options = ConnectOptions::new();
    let user = read_variable("USER").or_else(|| config.user.clone());
    // Pulled messages arrive on the NATS inbox, so each user gets one that permissions can restrict.
    if let Some(user) = user.as_ref().filter(|user| is_literal_subject(user)) {
        options = options.custom_inbox_prefix(format!("_INBOX.{user}"));
    }
    if let Some(password) = read_secret("PASSWORD", &config.password_file)? {
        let user = user.ok_or("a password needs relay.user or AGENTPOST_NATS_USER")?;
        options = options.user_and_password(user, password);
    }
    if let Some(token) = read_secret("TOKEN", &config.token_file)? {
        options = options.token(token);
    }
    if let Some(seed) = read_secret("NKEY", &config.nkey_file)? {
        options = options.nkey(seed);
    }
    if let Some(creds) = read_secret("CREDS", &config.creds_file)? {
        let invalid = "the NATS credentials are not in the form of a .creds file";
        options = options.credentials(&creds).map_err(|_| invalid)?;
    }
    Ok(options)
}

/// Whether `text` is a NATS subject with no wildcard.
fn is_literal_subject(text: &str) -> bool {
    !text.contains(|c: char| c.is_whitespace() || c.is_control())
        && text.split('.').all(|token| !matches!(token, "" | "*" | ">"))
}

fn read_secret_file(path: &Path) -> Result<String, String> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}
