//! `agentpost schema`

use std::path::PathBuf;

use agentpost::format::{add_custom_types, content_schema, message_schema};
use agentpost::message::Kind;
use anyhow::Result;
use clap::builder::PossibleValuesParser;
use strum::VariantArray;

use crate::app::context::Context;
use crate::app::schemas::{invalid_schema_error, load_valid_schemas};
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Example:
  agentpost schema envelope --schemas schemas > envelope.schema.json")]
pub struct Args {
    /// A JSON format for a whole message, or a type for its content
    #[arg(value_name = "FORMAT", ignore_case = true, value_parser = name_parser())]
    name: String,
    /// Include the <type>.json schemas in this directory [default: the `schemas` setting]
    #[arg(long, value_name = "DIR")]
    schemas: Option<PathBuf>,
}

fn name_parser() -> PossibleValuesParser {
    PossibleValuesParser::new(
        ["envelope", "mailbox"].into_iter().chain(Kind::VARIANTS.iter().map(|kind| kind.as_str())),
    )
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let schema = match self.name.parse::<Kind>() {
            Ok(kind) => content_schema(kind),
            Err(_) => {
                let format = self.name.parse()?;
                let schema = message_schema(format).unwrap_or_default();
                match self.schemas.or(context.load_settings()?.schemas) {
                    Some(directory) => {
                        add_custom_types(schema, format, &load_valid_schemas(&directory)?)
                            .map_err(invalid_schema_error)?
                    }
                    None => schema,
                }
            }
        };
        if console.json {
            return console.print_json(&schema);
        }
        console.write(&(serde_json::to_string_pretty(&schema)? + "\n"))
    }
}
