//! CSV that data frames and spreadsheets both open as it is.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

/// The rows of a worksheet in Excel, the header included.
pub const EXCEL_ROWS: usize = 1 << 20;

/// The marks between cells and before decimals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CsvStyle {
    /// Commas between cells, and decimal points.
    #[default]
    Standard,
    /// Semicolons between cells and decimal commas, as Excel expects in most of Europe.
    DecimalComma,
}

pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    style: CsvStyle,
    cell: Vec<u8>,
    rows: usize,
}

impl<W: Write> CsvWriter<W> {
    pub fn new(output: W) -> Self {
        Self::styled(output, CsvStyle::Standard)
    }

    pub fn styled(output: W, style: CsvStyle) -> Self {
        let delimiter = if style == CsvStyle::DecimalComma { b';' } else { b',' };
        let writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(output);
        Self { writer, style, cell: Vec::new(), rows: 0 }
    }

    /// Text that a spreadsheet would run as a formula gets an apostrophe before it.
    pub fn text(&mut self, text: &str) -> io::Result<()> {
        self.cell.clear();
        // Columns that pass through from a user's table hold their numbers as text.
        if text.parse().is_ok_and(f64::is_finite) {
            self.cell.extend(text.bytes());
            return self.end_number();
        }
        if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
            self.cell.push(b'\'');
        }
        self.cell.extend(text.bytes());
        self.writer.write_field(&self.cell).map_err(cause)
    }

    /// In full precision. What is not finite is unknown.
    pub fn number(&mut self, number: f64) -> io::Result<()> {
        if number.is_finite() { self.plain(&number) } else { self.text("") }
    }

    pub fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::Null => self.text(""),
            Value::String(text) => self.text(text),
            Value::Bool(_) | Value::Number(_) => self.plain(value),
            nested => self.text(&nested.to_string()),
        }
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        self.rows += 1;
        self.writer.write_record(None::<&[u8]>).map_err(cause)
    }

    /// The rows written so far, the header included.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }

    fn plain(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.cell.clear();
        serde_json::to_writer(&mut self.cell, value)?;
        self.end_number()
    }

    fn end_number(&mut self) -> io::Result<()> {
        if self.style == CsvStyle::DecimalComma {
            self.cell.iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
        }
        self.writer.write_field(&self.cell).map_err(cause)
    }
}

/// The crate's own conversion hides the kind, by which a closed pipe or a full disk is known.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
