//! Replaces a command whose Cargo feature is off. The command, its module and its feature share a name.

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::app::context::Context;
use crate::app::error::CommandError;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(disable_help_flag = true, after_help = format_message())]
pub struct Args {
    #[arg(hide = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Args {
    pub fn run(self, _: &Context, _: &mut Console) -> Result<()> {
        let hint = format!("reinstall it with `--features {}`", get_feature_name());
        bail!(CommandError::usage(format_message(), hint))
    }
}

fn get_feature_name() -> &'static str {
    module_path!().rsplit("::").next().unwrap_or_default()
}

fn format_message() -> String {
    format!("agentpost was built without the Cargo feature `{}`", get_feature_name())
}
