//! What an import prints or saves.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::Value;

use crate::cli::output::{claim, tell, to_stdout};
use crate::error::{Error, Result};
use crate::report::{CsvWriter, Records};

/// One imported file, in each form.
pub struct Imported {
    /// What was found, in a sentence.
    pub summary: String,
    /// What was left out, guessed or doubted.
    pub notes: Vec<String>,
    pub toml: String,
    pub json: Value,
    pub rows: Vec<Value>,
}

#[derive(ValueEnum, Clone, Copy, Default)]
enum Form {
    #[default]
    Toml,
    Json,
    Csv,
    Table,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Destination {
    /// The form of the result; other commands take the TOML
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Form,
    /// Save the result instead of printing it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Destination {
    pub fn deliver(
        &self,
        inputs: &[PathBuf],
        import: impl FnOnce() -> Result<Imported>,
    ) -> Result<()> {
        let real = |path: &Path| path.canonicalize().ok();
        let output = self.output.as_deref().and_then(real);
        if let Some(input) = inputs.iter().find(|input| output.is_some() && real(input) == output) {
            let error =
                Error::new("would be overwritten by its own import").remedy("give -o another name");
            return Err(error.at(input.display()).usage());
        }
        let file = claim(&self.output)?;
        let imported = import()?;
        let write = |output: &mut dyn Write| self.write(&imported, output);
        file.map_or_else(|| to_stdout(write), |file| file.write(write))?;
        tell(&imported.summary);
        imported.notes.iter().for_each(|note| tell(&format!("note: {note}")));
        Ok(())
    }

    fn write(&self, imported: &Imported, output: &mut dyn Write) -> io::Result<()> {
        match self.format {
            Form::Toml => {
                for sentence in [&imported.summary].into_iter().chain(&imported.notes) {
                    let sentence = sentence.replace(char::is_control, " ");
                    textwrap::wrap(&sentence, 98)
                        .iter()
                        .try_for_each(|line| writeln!(output, "# {line}"))?;
                }
                write!(output, "\n{}", imported.toml)
            }
            Form::Json => writeln!(output, "{:#}", imported.json),
            Form::Csv => {
                let mut csv = CsvWriter::new(output);
                Records::of(&imported.rows).write_rows(&mut csv).and_then(|()| csv.finish())
            }
            Form::Table => {
                let records = Records::of(&imported.rows);
                let columns = records.columns.iter().map(String::as_str);
                let is_filled = |name: &&str| imported.rows.iter().any(|row| !row[*name].is_null());
                let is_label = |name: &&str| ["id", "suite", "source", "note"].contains(name);
                let shown: Vec<_> =
                    columns.filter(|name| is_filled(name) && !is_label(name)).collect();
                let text =
                    if imported.rows.len() > 1 { records.table(&shown) } else { records.listing() };
                output.write_all(text.as_bytes())
            }
        }
    }
}

/// TOML has no null, so keys without a value are left out, and so are tables without keys.
pub fn to_toml(value: &impl Serialize) -> Result<String> {
    fn prune(value: &mut Value) -> bool {
        match value {
            Value::Object(table) => {
                table.retain(|_, inner| prune(inner));
                !table.is_empty()
            }
            Value::Array(items) => {
                items.retain_mut(prune);
                true
            }
            Value::String(text) => !text.is_empty(),
            other => !other.is_null(),
        }
    }
    let mut tree = serde_json::to_value(value).map_err(Error::new)?;
    prune(&mut tree);
    toml::to_string(&tree).map_err(Error::new)
}
