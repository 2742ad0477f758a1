//! One connection to the server, with its stream and consumers.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use agentpost::message::{AgentName, MAX_MESSAGE_BYTES};
use anyhow::{Context as _, Result, bail};
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::CreateStreamErrorKind;
use async_nats::jetstream::message::Acker;
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::{Client, Event, jetstream};
use tokio::sync::Notify;
use tracing::{info, warn};

use super::log::format_error_chain;
use super::settings::Settings;
use super::wire::{MAX_HEADER_BYTES, Publication, to_subject_token};

/// The client disconnects after a few unanswered pings.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// How long the server keeps a message that is not pulled. The sender's outbox keeps it regardless.
const MAX_AGE: Duration = Duration::from_hours(24);
/// The server stores at most one retransmission of a message within this window.
const DUPLICATE_WINDOW: Duration = Duration::from_hours(1);
/// The server redelivers a pulled message that is not acknowledged within this time.
const ACK_WAIT: Duration = Duration::from_secs(10);
const MAX_ACK_PENDING: i64 = 4096;
/// NATS 2.15 limits a stream to 1000 consumers unless the stream sets its own limit.
const MAX_CONSUMERS: i32 = 1_000_000;
/// The server deletes a consumer that is idle for this long. The relay recreates it on demand.
const INACTIVE_THRESHOLD: Duration = MAX_AGE;
/// The stream sizes to try, largest first, if the account requires `max_bytes`.
const REQUIRED_MAX_BYTES: RangeInclusive<i64> = 16 << 20..=1 << 30;

#[derive(Clone)]
pub struct Broker {
    client: Client,
    jetstream: jetstream::Context,
    settings: Arc<Settings>,
}

impl Broker {
    /// Also returns a future that fails when the connection is lost.
    pub async fn connect(
        settings: &Arc<Settings>,
    ) -> Result<(Self, impl Future<Output = Result<!>> + use<>)> {
        let disconnection = Arc::new(Notify::new());
        let notifier = Arc::clone(&disconnection);
        let on_event = move |event| {
            match event {
                Event::Disconnected | Event::Closed => notifier.notify_one(),
                Event::ServerError(error) => warn!("server error: {error}"),
                _ => {}
            }
            std::future::ready(())
        };
        let options = settings.connect_options.clone().name("agentpost relay");
        // The caller reconnects, because the stream may have to be recreated.
        let options = options.max_reconnects(1).ping_interval(PING_INTERVAL);
        let client = options.event_callback(on_event).connect(&settings.servers).await?;
        let jetstream = jetstream::new(client.clone());
        Ok((Self { client, jetstream, settings: Arc::clone(settings) }, async move {
            disconnection.notified().await;
            bail!("the connection was lost")
        }))
    }

    pub fn stream_name(&self) -> &str {
        &self.settings.stream_name
    }

    pub fn log_connection(&self) {
        let server = self.client.server_info();
        info!("connected to NATS {}, stream {}", server.version, self.stream_name());
        if self.max_message_bytes() < MAX_MESSAGE_BYTES {
            warn!("the largest messages will be rejected: {}", self.describe_size_limit());
        }
    }

    pub fn max_message_bytes(&self) -> usize {
        self.client.max_payload().saturating_sub(MAX_HEADER_BYTES)
    }

    pub fn describe_size_limit(&self) -> String {
        format!(
            "the NATS server limits messages to {} bytes; set `max_payload: 2MB` in its configuration",
            self.max_message_bytes()
        )
    }

    pub async fn ensure_stream(&self) -> Result<Stream> {
        let Settings { stream_name, replicas, max_bytes, .. } = &*self.settings;
        let mut config = stream::Config {
            name: stream_name.clone(),
            subjects: vec![format!("{stream_name}.>")],
            retention: RetentionPolicy::WorkQueue,
            discard: DiscardPolicy::New,
            max_age: MAX_AGE,
            duplicate_window: DUPLICATE_WINDOW,
            num_replicas: *replicas,
            max_bytes: *max_bytes,
            max_consumers: MAX_CONSUMERS,
            ..stream::Config::default()
        };
        // Reading the account's limits would need another permission, so adapt to its errors instead.
        loop {
            let stream = self.jetstream.get_or_create_stream(config.clone()).await;
            let code = stream.as_ref().err().and_then(|error| match error.kind() {
                CreateStreamErrorKind::JetStream(error) => Some(error.error_code()),
                _ => None,
            });
            let can_shrink = *max_bytes == 0 && config.max_bytes > *REQUIRED_MAX_BYTES.start();
            match code {
                Some(ErrorCode::MAXIMUM_CONSUMERS_LIMIT) if config.max_consumers != 0 => {
                    config.max_consumers = 0
                }
                Some(ErrorCode::STREAM_MAX_BYTES_REQUIRED) if config.max_bytes == 0 => {
                    config.max_bytes = *REQUIRED_MAX_BYTES.end()
                }
                Some(
                    ErrorCode::STORAGE_RESOURCES_EXCEEDED
                    | ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED,
                ) if can_shrink => config.max_bytes /= 2,
                _ => {
                    return stream.with_context(|| {
                        format!("cannot open the JetStream stream {stream_name}")
                    });
                }
            }
        }
    }

    pub async fn ensure_consumer(&self, agent: &AgentName) -> Result<PullConsumer> {
        let name = to_subject_token(agent);
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: format!("{}.{name}.>", self.stream_name()),
            ack_wait: ACK_WAIT,
            max_ack_pending: MAX_ACK_PENDING,
            inactive_threshold: INACTIVE_THRESHOLD,
            ..pull::Config::default()
        };
        Ok(self.ensure_stream().await?.get_or_create_consumer(&name, config).await?)
    }

    /// Publishes without waiting for the server, and acknowledges `ackers` once it has stored all of
    /// `publications`. A failure to store is only logged, because the sending root retransmits.
    pub async fn publish(&self, publications: Vec<Publication>, ackers: Vec<Acker>) -> Result<()> {
        let mut confirmations = Vec::new();
        for Publication { subject, message } in publications {
            confirmations.push(self.jetstream.send_publish(subject, message).await?);
        }
        tokio::spawn(async move {
            for confirmation in confirmations {
                if let Err(error) = confirmation.await {
                    let reason = format_error_chain(&error.into());
                    return warn!("the server did not store a message, retrying later: {reason}");
                }
            }
            for acker in &ackers {
                acknowledge(acker).await;
            }
        });
        Ok(())
    }
}

/// Ignores errors: a lost acknowledgement only causes a redelivery, which is deduplicated.
pub async fn acknowledge(acker: &Acker) {
    let _ = acker.ack().await;
}
