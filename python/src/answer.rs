//! An answer that stays in Rust, and the views of it that Python asks for.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use runcast::files::OutputFile;
use runcast::report::{Column, CsvStyle, LongTable, Records, decisions};
use runcast::{Error, Forecast, HtmlReport, Result, Study};
use serde::Serialize;

use crate::work::interruptibly;

/// Rows that are turned into columns at once, so that they stay in the cache.
const BLOCK_ROWS: usize = 4096;

/// A column's name, its NumPy type and its values in the machine's byte order.
type Packed<Bytes> = (String, &'static str, Bytes);

#[pyclass(frozen, module = "runcast._native")]
pub struct Answer {
    answer: Arc<runcast::Answer>,
    table: fn(&runcast::Answer) -> String,
    /// A report asks it for the sensitivity.
    study: Arc<Study>,
}

impl Answer {
    pub fn new(
        answer: runcast::Answer,
        table: fn(&runcast::Answer) -> String,
        study: Study,
    ) -> Self {
        Self { answer: answer.into(), table, study: study.into() }
    }

    fn view<T: Send + 'static>(
        &self,
        py: Python<'_>,
        view: impl FnOnce(&runcast::Answer) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let answer = self.answer.clone();
        interruptibly(py, 1, move |_| view(&answer))
    }
}

#[pymethods]
impl Answer {
    /// As `--format json` prints it.
    fn tree(&self, py: Python<'_>) -> PyResult<String> {
        self.view(py, json)
    }

    /// As the command prints it.
    fn text(&self, py: Python<'_>) -> PyResult<String> {
        let table = self.table;
        self.view(py, move |answer| Ok(table(answer)))
    }

    /// The header and the rows of `--format csv`, as JSON.
    fn records(&self, py: Python<'_>) -> PyResult<String> {
        self.view(py, |answer| {
            let records = match &answer.varied_keys {
                Some(keys) => Records {
                    columns: decisions::sweep_columns(keys)?,
                    rows: answer.results.iter().map(decisions::sweep_row).collect(),
                },
                None if answer.sensitivity.is_empty() => Records::of(&answer.results),
                None => decisions::sensitivity_records(answer),
            };
            let row = |row| records.values(row).collect::<Vec<_>>();
            json(&(&records.columns, (0..records.rows.len()).map(row).collect::<Vec<_>>()))
        })
    }

    /// Each result's pivots and number of rows as JSON, and the columns of all rows.
    fn long_table(
        &self,
        py: Python<'_>,
        percentiles: bool,
    ) -> PyResult<(String, Vec<Packed<Py<PyByteArray>>>)> {
        let table = if percentiles { LongTable::Percentiles } else { LongTable::Trials };
        let (groups, columns) = self.view(py, move |answer| {
            let group = |(index, result)| (LongTable::pivots(index, result), table.rows(result));
            let groups: Vec<_> = answer.results.iter().enumerate().map(group).collect();
            Ok((json(&groups)?, pack(table, &answer.results)))
        })?;
        let copy = |(name, kind, bytes): Packed<Vec<u8>>| {
            (name, kind, PyByteArray::new(py, &bytes).unbind())
        };
        Ok((groups, columns.into_iter().map(copy).collect()))
    }

    fn write_html(&self, py: Python<'_>, path: PathBuf, command: String) -> PyResult<()> {
        let (answer, study) = (self.answer.clone(), self.study.clone());
        interruptibly(py, 0, move |_| {
            let (file, style) = (OutputFile::claim(&path)?, CsvStyle::Standard);
            let leader =
                answer.leader().filter(|it| it.run.is_some() && answer.varied_keys.is_none());
            let sensitivity = &leader.map_or(Ok(Vec::new()), |leader| study.effects(leader))?;
            let report = HtmlReport { answer: &answer, sensitivity, command: &command, style };
            file.write(|output| report.write(output))
        })
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::new)
}

fn pack(table: LongTable, results: &[Forecast]) -> Vec<Packed<Vec<u8>>> {
    let rows: usize = results.iter().map(|result| table.rows(result)).sum();
    let empty = |(name, column)| {
        let (kind, width) = match column {
            Column::Flags(_) => ("bool", 1),
            Column::Counts(_) => ("int64", 8),
            Column::Numbers(_) => ("float64", 8),
        };
        (name, kind, Vec::with_capacity(rows * width))
    };
    let mut packed: Vec<_> =
        table.columns(&Forecast::default(), 0..0).into_iter().map(empty).collect();
    for result in results {
        let rows = table.rows(result);
        for first in (0..rows).step_by(BLOCK_ROWS) {
            let block = table.columns(result, first..rows.min(first + BLOCK_ROWS));
            for ((_, _, bytes), (_, column)) in packed.iter_mut().zip(block) {
                match column {
                    Column::Flags(flags) => bytes.extend(flags.into_iter().map(u8::from)),
                    Column::Counts(counts) => {
                        bytes.extend(counts.into_iter().flat_map(i64::to_ne_bytes))
                    }
                    Column::Numbers(numbers) => {
                        bytes.extend(numbers.into_iter().flat_map(f64::to_ne_bytes))
                    }
                }
            }
        }
    }
    packed
}
