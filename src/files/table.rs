//! Tables as spreadsheets save them: any separator, any case, titles and empty rows.

use std::path::Path;
use std::{fmt, str::FromStr};

use csv::StringRecord;

use crate::error::{Error, Result};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down the header is looked for.
const MAX_TITLE_ROWS: usize = 30;

/// The rows under a header.
#[derive(Debug, Clone)]
pub struct Table {
    name: String,
    /// Column names in lower case, with `_` between words.
    pub columns: Vec<String>,
    records: Vec<StringRecord>,
    separator: u8,
}

/// One row of a [`Table`], read by column name.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    record: &'a StringRecord,
}

impl Table {
    pub fn read(path: &Path, required: &[&str]) -> Result<Self> {
        Self::parse(&path.display().to_string(), &super::read_text(path)?, required)
    }

    /// The header is the first row that has every `required` column, which settles the separator.
    pub fn parse(name: &str, text: &str, required: &[&str]) -> Result<Self> {
        let mut missing = required.to_vec();
        for separator in SEPARATORS {
            let mut builder = csv::ReaderBuilder::new();
            builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
            let mut records = (builder.from_reader(text.as_bytes()).into_records())
                .map_while(|record| record.ok())
                .filter(|record| record.iter().any(|cell| !cell.is_empty()));
            for _ in 0..MAX_TITLE_ROWS {
                let Some(header) = records.next() else { break };
                let columns: Vec<String> = header.iter().map(column_name).collect();
                let mut absent = required.to_vec();
                absent.retain(|name| !columns.iter().any(|column| column == name));
                if absent.is_empty() {
                    let records = records.filter(|record| record != &header).collect();
                    return Self { name: name.into(), columns, records, separator }.checked();
                }
                missing = std::cmp::min_by_key(missing, absent, Vec::len);
            }
        }
        Err(Error::new(format!("has no column `{}`", missing.join("`, `")))
            .remedy(format!("the header needs the columns {}", required.join(", ")))
            .at(name))
    }

    fn checked(self) -> Result<Self> {
        let mut seen = std::collections::BTreeSet::new();
        if let Some(twice) = self.columns.iter().find(|c| !c.is_empty() && !seen.insert(*c)) {
            let cause = format!("has the column `{twice}` twice");
            return Err(Error::new(cause).remedy("keep one").at(&self.name));
        }
        let overflows =
            |row: &Row| row.record.iter().skip(self.columns.len()).any(|c| !c.is_empty());
        if let Some(row) = self.rows().find(overflows) {
            return Err(Error::new("has more cells than the header")
                .remedy("put quotes around a cell that holds the separator")
                .at(row.place()));
        }
        Ok(self)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|name| name == column)
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.records.iter().map(|record| Row { table: self, record })
    }
}

fn column_name(cell: &str) -> String {
    cell.to_lowercase().split([' ', '-']).filter(|w| !w.is_empty()).collect::<Vec<_>>().join("_")
}

impl<'a> Row<'a> {
    /// The file and line.
    pub fn place(&self) -> String {
        format!("{}:{}", self.table.name, self.record.position().map_or(0, csv::Position::line))
    }

    /// A cell for each column.
    pub fn cells(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.record.iter().chain(std::iter::repeat("")).take(self.table.columns.len())
    }

    /// The cell, unless it is empty or its column is absent.
    pub fn text(&self, column: &str) -> Option<&'a str> {
        let index = self.table.columns.iter().position(|name| name == column)?;
        let blanks = ["", "n/a", "na", "null", "-"];
        self.record.get(index).filter(|cell| !blanks.iter().any(|b| cell.eq_ignore_ascii_case(b)))
    }

    pub fn parse<T: FromStr<Err = Error>>(&self, column: &str) -> Result<Option<T>> {
        self.text(column).map(str::parse).transpose().map_err(|e: Error| e.for_key(column))
    }

    pub fn number(&self, column: &str) -> Result<Option<f64>> {
        let decimal_comma = self.table.separator == b';';
        self.convert(column, "a number, without thousands separators", |cell| {
            let plain = if decimal_comma { cell.replace(',', ".") } else { cell.to_owned() };
            plain.parse().ok().filter(|number: &f64| number.is_finite())
        })
    }

    /// A whole number, which data frames often write as `8.0`.
    pub fn whole(&self, column: &str) -> Result<Option<u32>> {
        let number = self.number(column)?;
        self.convert(column, "a whole number", |_| {
            let fits = |n: &f64| n.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(n);
            number.filter(fits).map(|number| number as u32)
        })
    }

    pub fn flag(&self, column: &str) -> Result<Option<bool>> {
        self.convert(column, "true or false", |cell| match &*cell.to_lowercase() {
            "true" | "yes" | "1" => Some(true),
            "false" | "no" | "0" => Some(false),
            _ => None,
        })
    }

    /// Unwraps a cell that must not be empty.
    pub fn require<T>(&self, column: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| Error::new("is empty").remedy("fill it in").for_key(column))
    }

    fn convert<T>(
        &self,
        column: &str,
        expected: impl fmt::Display,
        convert: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(cell) = self.text(column) else { return Ok(None) };
        let wrong =
            || Error::new(format!("cannot use `{cell}`")).remedy(format!("write {expected}"));
        convert(cell).map(Some).ok_or_else(|| wrong().for_key(column))
    }
}
