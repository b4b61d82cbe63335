//! Predictions for each row of a table, scored where the rows have measurements.

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Calibration;
use super::collectives::{self, CollectiveRow};
use super::runs::{self, RunRow};
use super::score::{Score, relative_error};
use crate::error::{Error, Result, within};
use crate::files::{Row, Table};
use crate::step;

const MAX_ROWS: usize = 200_000;

/// The rows of a table, in order, with the predicted columns added.
#[derive(Debug, Clone, Serialize)]
pub struct Predictions {
    /// The version of this form.
    pub schema: u32,
    /// A row that cannot be predicted keeps its place, with a `reason`.
    pub results: Vec<Map<String, Value>>,
    /// The error of the predicted times, by family or suite.
    pub time_error: Option<Score>,
    /// The share of measured step times between their P5 and P95.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covered: Option<f64>,
    /// The mean error of the predicted memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_error: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
struct RunPrediction {
    predicted_step_time_s: Option<f64>,
    predicted_p5_s: Option<f64>,
    predicted_p95_s: Option<f64>,
    predicted_allocated_gib: Option<f64>,
    predicted_reserved_gib: Option<f64>,
    predicted_fits: bool,
    predicted_mfu: Option<f64>,
    predicted_layout: Option<String>,
    step_time_error: Option<f64>,
    memory_error: Option<f64>,
    reason: Option<String>,
}

#[derive(Debug, Default, Serialize)]
struct CollectivePrediction {
    predicted_time_us: Option<f64>,
    predicted_busbw_gbs: Option<f64>,
    predicted_algorithm: Option<&'static str>,
    time_error: Option<f64>,
    reason: Option<String>,
}

impl Calibration {
    /// The step time and memory of each run in a CSV table. `tick` is called for each, and may stop the work.
    pub fn predict(
        &self,
        name: &str,
        text: &str,
        tick: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Predictions> {
        let table = Table::parse(name, text, &runs::REQUIRED_COLUMNS)?;
        let results = extend(&table, |row| {
            tick(table.rows().len())?;
            let failed = |error: Error| RunPrediction {
                reason: Some(error.one_line()),
                ..RunPrediction::default()
            };
            Ok(self.predict_run(row).unwrap_or_else(failed))
        })?;
        let inside = |row: &Map<String, Value>| {
            let ratio = |column: &str| {
                Some(
                    row[column].as_f64()? / row["predicted_step_time_s"].as_f64()?
                        * (1.0 + row["step_time_error"].as_f64()?),
                )
            };
            Some(f64::from(u8::from(
                ratio("predicted_p5_s")? <= 1.0 && 1.0 <= ratio("predicted_p95_s")?,
            )))
        };
        Ok(Predictions {
            schema: 1,
            time_error: score(&results, "family", |row| row["step_time_error"].as_f64()),
            covered: score(&results, "family", inside).map(|score| score.error),
            memory_error: score(&results, "", |row| row["memory_error"].as_f64())
                .map(|score| score.error),
            results,
        })
    }

    fn predict_run(&self, row: &Row) -> Result<RunPrediction> {
        let run = RunRow::read(row, &self.constants)?;
        let step = run.simulate()?;
        let doubt = self.doubt(&run.training, &step.layout);
        let (seconds, (low, high), memory) =
            (step.seconds() * doubt.correction(), doubt.interval(), &step.memory);
        Ok(RunPrediction {
            predicted_step_time_s: Some(seconds),
            predicted_p5_s: Some(seconds * low),
            predicted_p95_s: Some(seconds * high),
            predicted_allocated_gib: Some(memory.allocated()),
            predicted_reserved_gib: Some(memory.reserved()),
            predicted_fits: memory.fits(),
            predicted_mfu: Some(run.training.mfu(seconds)),
            predicted_layout: Some(step.layout.to_string()),
            step_time_error: run.measured.step_time_s.map(|measured| seconds / measured - 1.0),
            memory_error: run.measured.memory_gib.map(|(kind, gib)| kind.of(memory) / gib - 1.0),
            reason: (!memory.fits())
                .then(|| step::why_it_does_not_fit(&run.training, &run.request, &step)),
        })
    }

    /// The time of each collective in a CSV table.
    pub fn collectives(&self, name: &str, text: &str) -> Result<Predictions> {
        let predict = |row: CollectiveRow| {
            let choice = row.simulate(&row.values(&self.constants));
            let seconds = choice.transfer.seconds();
            CollectivePrediction {
                predicted_time_us: Some(1e6 * seconds),
                predicted_busbw_gbs: Some(
                    row.bytes * row.op.bus_factor(row.cluster.gpus()) / seconds / 1e9,
                ),
                predicted_algorithm: Some(choice.algorithm.name()),
                time_error: row.time_us.map(|measured| 1e6 * seconds / measured - 1.0),
                reason: None,
            }
        };
        let results = extend(&Table::parse(name, text, &collectives::REQUIRED_COLUMNS)?, |row| {
            let failed = |error: Error| CollectivePrediction {
                reason: Some(error.one_line()),
                ..CollectivePrediction::default()
            };
            Ok(CollectiveRow::read(row).map_or_else(failed, predict))
        })?;
        let time_error = score(&results, "suite", |row| row["time_error"].as_f64());
        Ok(Predictions { schema: 1, results, time_error, covered: None, memory_error: None })
    }
}

/// Each row's own cells, then the fields of its prediction.
fn extend<T: Serialize>(
    table: &Table,
    predict: impl Fn(&Row) -> Result<T> + Sync,
) -> Result<Vec<Map<String, Value>>> {
    if table.rows().len() == 0 {
        return Err(Error::new("has a header but no rows").remedy("add some").at(table.name()));
    }
    within("rows", table.rows().len(), 1..=MAX_ROWS).map_err(|error| error.at(table.name()))?;
    let extended = |row: &Row| {
        let named = table.columns.iter().zip(row.cells()).filter(|(column, _)| !column.is_empty());
        let mut cells: Map<_, _> =
            named.map(|(column, cell)| (column.clone(), typed(row, column, cell))).collect();
        if let Value::Object(added) = json!(predict(row)?) {
            cells.extend(added);
        }
        Ok(cells)
    };
    table.rows().collect::<Vec<_>>().par_iter().map(extended).collect()
}

/// A cell becomes a number only where that loses nothing, so that a label such as `007` stays.
fn typed(row: &Row, column: &str, cell: &str) -> Value {
    match cell.parse::<Value>() {
        _ if cell.is_empty() => Value::Null,
        Ok(value @ (Value::Bool(_) | Value::Number(_))) if *value.to_string() == *cell => value,
        _ if cell.contains(',') => {
            row.number(column).ok().flatten().map_or_else(|| cell.into(), Value::from)
        }
        _ => cell.into(),
    }
}

fn score(
    rows: &[Map<String, Value>],
    group: &str,
    of: impl Fn(&Map<String, Value>) -> Option<f64>,
) -> Option<Score> {
    let errors = rows.iter().filter_map(|row| {
        Some((row.get(group).and_then(Value::as_str).unwrap_or("all"), of(row)?))
    });
    Score::of(errors.map(|(group, error)| (group, relative_error(1.0 + error, 1.0))))
}
