//! Routes files of one outbox together, so that they share a lock and their syncs.

use std::ops::Range;
use std::path::PathBuf;

use super::split::read_drafts;
use super::staged_name::OutboxStager;
use crate::format::SourceText;
use crate::message::AgentName;
use crate::post::attachment::{check_attachments, retain_attachments};
use crate::post::compact::record_arrivals;
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::error::{Error, ErrorKind, Result};
use crate::post::finalize::fail_location;
use crate::post::receipt::Receipt;
use crate::post::send::{
    Delivery, DeliveryState, OnConflict, SendOptions, SendPlan, SentRecords, deliver_batch,
    find_remote_recipient, find_worker_for_reply, mark_duplicates,
};
use crate::post::stored_message::{ReadResult, StoredMessage, decode_message, read_location};
use crate::post::warning::Warning;
use crate::store::{
    self, FailureCode, FileContents, Location, LockKind, Mailbox, ORIGINAL_SUFFIX, State,
    file_name, transition,
};

/// An outbox file that was delivered.
#[derive(Clone, Debug)]
pub struct RoutedFile {
    /// Its original path.
    pub path: PathBuf,
    /// One for each recipient.
    pub receipts: Vec<Receipt>,
}

/// Files of one outbox, staged and read again.
#[derive(Default)]
struct Batch {
    accepted: Vec<AcceptedFile>,
    rejected: Vec<(Location, Error)>,
    deliveries: Vec<Delivery>,
}

struct AcceptedFile {
    original_path: PathBuf,
    staged: Location,
    /// Whether new files are delivered instead of this one.
    is_rewritten: bool,
    /// Indices into [`Batch::deliveries`].
    delivery_range: Range<usize>,
}

/// Routes `files`, which are in one outbox, except those for which `defer` returns true.
pub(super) fn route_batch(
    context: &Context,
    files: &[&Location],
    dry_run: bool,
    defer: impl FnMut(&ReadResult) -> bool,
) -> (Vec<RoutedFile>, Vec<Warning>) {
    let mut router = BatchRouter { context, dry_run, routed: Vec::new(), warnings: Vec::new() };
    if let Err(error) = router.route_files(files, defer) {
        router.warnings.push(error.into());
    }
    (router.routed, router.warnings)
}

struct BatchRouter<'a> {
    context: &'a Context,
    dry_run: bool,
    routed: Vec<RoutedFile>,
    warnings: Vec<Warning>,
}

impl BatchRouter<'_> {
    fn route_files(
        &mut self,
        files: &[&Location],
        mut defer: impl FnMut(&ReadResult) -> bool,
    ) -> Result<()> {
        let Some(sender) = files.first().map(|file| file.mailbox()).transpose()? else {
            return Ok(());
        };
        let has_external_file = files.iter().any(|file| !file_name::is_generated(&file.name));
        let lock = (has_external_file && !self.dry_run)
            .then(|| sender.lock_with_timeout(LockKind::Sending, self.context.lock_timeout))
            .transpose()?;
        let (mut batch, mut stager) = (Batch::default(), None);
        for file in files {
            let Some(staged) = self.stage_file(file, &mut stager)? else { continue };
            match plan_deliveries(self.context, &staged, self.dry_run, &mut defer) {
                Ok(deliveries) => batch.add_file(file.path(), staged, deliveries),
                Err(error) if error.kind() == ErrorKind::Io => self.warnings.push(error.into()),
                Err(error) => batch.rejected.push((staged, error)),
            }
        }
        let mut sent_records = SentRecords::default();
        let result = if self.dry_run {
            Ok(())
        } else {
            batch.deliver_files(self.context, sender, &mut sent_records)
        };
        self.routed = batch.list_routed_files();
        // Compaction and failure notifications take the lock themselves.
        drop(lock);
        record_arrivals(self.context, State::Sent, sent_records.0);
        for (location, error) in &batch.rejected {
            self.dead_letter_file(location, format_rejection_reason(error))?;
        }
        result
    }

    /// Renames `file` to a unique name, since its writer can reuse the original name at any time.
    fn stage_file(
        &self,
        file: &Location,
        stager: &mut Option<OutboxStager>,
    ) -> Result<Option<Location>> {
        if self.dry_run || file_name::is_unique(&file.name) {
            return Ok(Some(file.clone()));
        }
        let sender = file.mailbox()?;
        let name = match read_location(self.context, file.clone()) {
            Ok(Some(Ok(stored))) if !stored.format.is_json() || stored.is_flawed() => {
                let loaded = stager.take().map_or_else(|| OutboxStager::load(sender), Ok)?;
                stager.insert(loaded).stage_file(&stored)?
            }
            // A valid JSON message has its own id, so nothing is derived from its staged name.
            _ => transition::stage_file(
                sender,
                State::Outbox,
                &file.name,
                store::ClaimToken::random(),
            )?,
        };
        Ok(name.map(|name| Location::new(sender, State::Outbox, name)))
    }

    fn dead_letter_file(&mut self, location: &Location, reason: String) -> Result<()> {
        let is_message = matches!(read_location(self.context, location.clone()), Ok(Some(Ok(_))));
        let path = if self.dry_run {
            Some(location.path())
        } else {
            fail_location(self.context, location, FailureCode::InvalidMessage, &reason, None)?
        };
        self.warnings.extend(path.map(|path| Warning::DeadLettered { path, reason, is_message }));
        Ok(())
    }
}

impl Batch {
    fn add_file(&mut self, original_path: PathBuf, staged: Location, deliveries: Vec<Delivery>) {
        let Some(first) = deliveries.first() else { return };
        let is_rewritten = matches!(first.state, DeliveryState::Unwritten(_));
        let delivery_range = self.deliveries.len()..self.deliveries.len() + deliveries.len();
        self.deliveries.extend(deliveries);
        self.accepted.push(AcceptedFile { original_path, staged, is_rewritten, delivery_range });
    }

    /// Delivers the messages, and only then moves the originals of rewritten files to `sent/`.
    fn deliver_files(
        &mut self,
        context: &Context,
        sender: &Mailbox,
        sent_records: &mut SentRecords,
    ) -> Result<()> {
        mark_duplicates(context, sender, &mut self.deliveries, OnConflict::Send)?;
        let originals: Vec<PathBuf> = self.accepted.iter().map(|file| file.staged.path()).collect();
        transition::sync_foreign_files(sender, &originals)?;
        deliver_batch(context, &mut self.deliveries, true, sent_records)?;
        for AcceptedFile { staged, .. } in self.accepted.iter().filter(|file| file.is_rewritten) {
            let sent_name = file_name::truncate(&file_name::strip_staging_suffix(&staged.name))
                + ORIGINAL_SUFFIX;
            transition::move_file(&staged.path(), sender, State::Sent, &sent_name)?;
        }
        Ok(())
    }

    fn list_routed_files(&self) -> Vec<RoutedFile> {
        let to_routed_file = |file: &AcceptedFile| {
            let deliveries = self.deliveries[file.delivery_range.clone()].iter();
            let receipts =
                deliveries.map(|delivery| delivery.to_receipt(&self.deliveries)).collect();
            RoutedFile { path: file.original_path.clone(), receipts }
        };
        self.accepted.iter().map(to_routed_file).collect()
    }
}

/// Reads a staged file and returns a delivery for each recipient, or none if it is not ready.
fn plan_deliveries(
    context: &Context,
    staged: &Location,
    dry_run: bool,
    mut defer: impl FnMut(&ReadResult) -> bool,
) -> Result<Vec<Delivery>> {
    let sender = staged.mailbox()?;
    let Some(FileContents { bytes, modified }) = sender.read_file(State::Outbox, &staged.name)?
    else {
        return Ok(Vec::new());
    };
    let stored = match decode_message(context, staged.clone(), bytes.as_deref(), modified) {
        result if defer(&result) => return Ok(Vec::new()),
        Ok(stored) if find_remote_recipient(context, &stored).is_none() => stored,
        Err(unreadable) if unreadable.is_corrupt() => return Err(unreadable.problem.into()),
        _ => return Ok(Vec::new()),
    };
    let check = if dry_run { check_attachments } else { retain_attachments };
    check(context, &stored.message)?;
    let bytes = bytes.unwrap_or_default();
    let source = SourceText::decode(&bytes);
    let drafts = read_drafts(context, &stored, &source);

    let is_plain_utf8 = source.text.as_bytes() == bytes;
    if is_plain_utf8
        && let [draft] = &drafts[..]
        && let Some(name) = find_direct_recipient(context, &stored, draft)
    {
        let (recipient, queued_name) =
            (context.root.open_active_mailbox(&name)?, staged.name.clone());
        // The file of a concurrent `send` already names its final recipient.
        if file_name::is_generated(&queued_name)
            || find_worker_for_reply(context, &recipient, &stored.message)?.is_none()
        {
            return Ok(vec![Delivery::from_queued_file(
                context,
                &stored,
                sender,
                recipient,
                queued_name,
            )]);
        }
    }
    // The staged name is the idempotency key, so a retry after a crash derives the same ids.
    let options = SendOptions {
        from: Some(sender.name().clone()),
        key: Some(staged.name.to_string()),
        ..SendOptions::default()
    };
    Ok(SendPlan::new(context, &drafts, &options, modified)?.deliveries)
}

/// Returns the single agent to which the outbox file of `stored` can be delivered unchanged, if any.
fn find_direct_recipient(
    context: &Context,
    stored: &StoredMessage,
    draft: &Draft,
) -> Option<AgentName> {
    let name: AgentName = draft.message.recipient().parse().ok()?;
    let is_addressed =
        stored.location.agent().matches(&draft.message.sender()) && !context.root.is_group(&name);
    // A concurrent `send` chose the format of its own file, and may be about to deliver it.
    let has_expected_format = match context.root.config().format_for(&name) {
        Some(expected) if !file_name::is_generated(&stored.location.name) => {
            stored.format == expected && !stored.is_flawed()
        }
        _ => stored.format.is_json(),
    };
    (is_addressed && has_expected_format).then_some(name)
}

/// Formats `error` for the writer of an outbox file, who passed no flags and sees no hints.
fn format_rejection_reason(error: &Error) -> String {
    match error {
        Error::NoRecipient => {
            "it names no recipient; a report needs an arrow before it, or a `To:` line".to_owned()
        }
        Error::Store(store::Error::UnknownAgent { .. }) => format!("{error}; {}", error.hint()),
        _ => error.to_string(),
    }
}
