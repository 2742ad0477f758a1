//! Loads the custom schemas for a command that reports on them.

use std::path::Path;

use agentpost::format::Schemas;
use agentpost::store::load_schemas;
use anyhow::{Result, bail};

use super::error::{CommandError, ExitStatus};

/// Fails if any schema in `directory` does not compile.
pub fn load_valid_schemas(directory: &Path) -> Result<Schemas> {
    let schemas = load_schemas(directory)?;
    if let Some(error) = schemas.find_compile_error() {
        bail!(invalid_schema_error(error));
    }
    Ok(schemas)
}

pub fn invalid_schema_error(message: impl Into<String>) -> CommandError {
    CommandError::new(ExitStatus::Usage, "invalid-schema", message, "fix the schema")
}
