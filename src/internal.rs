//! What only the `agentpost` binary needs. Any release may change it.

pub use crate::format::arrow::format_arrow_header;
pub use crate::format::fix::FixedText;
pub use crate::format::plain_text::{extract_body, format_field};
pub use crate::format::problem::{Position, truncate_chars};
pub use crate::format::report::parse_body;
pub use crate::message::id::short_id;
pub use crate::post::hook_session::{HookSession, NewMessages};
pub use crate::post::import::{ImportOptions, ImportReport, SkippedInput};
pub use crate::post::input_files::{FileMatcher, MatchedFiles};
pub use crate::post::parallel::map_in_batches;
pub use crate::post::query::health::{HealthIssue, HealthIssueKind};
pub use crate::post::query::show::MessageDetails;
pub use crate::post::query::status::{AgentStatus, StatusReport};
pub use crate::post::query::tasks::{TaskSelection, TaskWatcher};
pub use crate::post::query::thread::{Thread, ThreadKeys};
pub use crate::post::queue::{ClaimState, OwnReport};
pub use crate::post::remote::*;
pub use crate::post::scan::{IncrementalScanner, MessageIndex, ScanDelta, ScanEntry};
pub use crate::post::send::{ComposeError, MessageBuilder};
pub use crate::post::task::fold_tasks;
pub use crate::post::task_event::TaskEvent;
pub use crate::post::validate::{
    RetainedMessage, ValidatedMessage, ValidationEvent, check_conversation, check_location,
    fix_file, validate_bytes, validate_paths,
};
pub use crate::store::claim::{Claim, ClaimKind};
pub use crate::store::config::{AgentConfig, Config, RelayConfig, ValidateConfig};
pub use crate::store::file_name::ClaimToken;
pub use crate::store::git::Worktree;
pub use crate::store::input::{FileContents, FileType, read_input, read_stream};
pub use crate::store::project::{find_project_file, find_project_file_of_root, load_settings};
pub use crate::store::root::is_in_live_mailbox;
pub use crate::store::watch::Waker;
