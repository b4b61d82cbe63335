//! CSV that data frames and spreadsheets both open as it is.

use std::fmt::Write as _;
use std::io::{self, Write};

use serde_json::Value;

pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    cell: String,
}

impl<W: Write> CsvWriter<W> {
    pub fn new(output: W) -> Self {
        Self { writer: csv::Writer::from_writer(output), cell: String::new() }
    }

    /// Text that a spreadsheet would run as a formula gets an apostrophe before it.
    pub fn text(&mut self, text: &str) -> io::Result<()> {
        let is_formula =
            text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
        let guard = if is_formula || text.starts_with(['\t', '\r']) { "'" } else { "" };
        self.write(format_args!("{guard}{text}"))
    }

    /// In full precision. What is not finite is unknown.
    pub fn number(&mut self, number: f64) -> io::Result<()> {
        self.value(&number.into())
    }

    pub fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::Null => self.write(format_args!("")),
            Value::String(text) => self.text(text),
            other => self.write(format_args!("{other}")),
        }
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }

    fn write(&mut self, cell: std::fmt::Arguments) -> io::Result<()> {
        self.cell.clear();
        self.cell.write_fmt(cell).map_err(io::Error::other)?;
        Ok(self.writer.write_field(&self.cell)?)
    }
}
