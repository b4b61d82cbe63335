//! Tables with many rows for each result. They are built a column at a time, for CSV and for data frames.

use std::io::{self, Write};
use std::ops::Range;

use enum_map::EnumMap;
use serde_json::{Map, Value};

use super::csv::CsvWriter;
use crate::catalog::short_name;
use crate::run::{Bucket, Charge, Trial};
use crate::study::{Forecast, Sample};

/// Rows that are turned into columns at once, so that a file of any length takes little memory.
const BLOCK_ROWS: usize = 1024;
const PERCENTILES: usize = 99;

/// A table with many rows for each result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LongTable {
    /// A row for each trial.
    Trials,
    /// A row for each percentile from 1 to 99.
    Percentiles,
}

/// The values of one column.
#[derive(Debug, Clone, PartialEq)]
pub enum Column {
    /// True or false.
    Flags(Vec<bool>),
    /// Whole numbers.
    Counts(Vec<i64>),
    /// NaN stands for unknown.
    Numbers(Vec<f64>),
}

impl LongTable {
    /// What an analyst pivots on. Each row of the result at `index` begins with it.
    pub fn pivots(index: usize, result: &Forecast) -> Map<String, Value> {
        let market = &result.scenario.market;
        let fixed: [(_, Value); _] = [
            ("scenario_id", result.scenario_id.unwrap_or(index as u64).into()),
            ("name", result.name.clone().into()),
            ("gpu", result.gpu.clone().into()),
            ("gpus", result.gpus.into()),
            ("provider", market.provider.as_deref().map(short_name).into()),
            ("tier", market.tier.map(|tier| tier.name()).into()),
        ];
        fixed
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .chain(result.varied.clone())
            .collect()
    }

    /// How many rows a result has.
    pub fn rows(self, result: &Forecast) -> usize {
        match self {
            Self::Trials => result.trials.len(),
            Self::Percentiles if result.trials.is_empty() => 0,
            Self::Percentiles => PERCENTILES,
        }
    }

    /// The named columns of some of a result's rows.
    pub fn columns(self, result: &Forecast, rows: Range<usize>) -> Vec<(String, Column)> {
        match self {
            Self::Trials => trial_columns(&result.trials, rows),
            Self::Percentiles => percentile_columns(&result.trials, rows),
        }
    }

    /// Writes the header, which depends on no result but for the keys that were varied.
    pub fn write_header(
        self,
        varied: &[String],
        csv: &mut CsvWriter<impl Write>,
    ) -> io::Result<()> {
        let varied = varied.iter().map(|key| (key.clone(), Value::Null)).collect();
        let blank = Forecast { varied, ..Forecast::default() };
        Self::pivots(0, &blank).keys().try_for_each(|name| csv.text(name))?;
        self.columns(&blank, 0..0).iter().try_for_each(|(name, _)| csv.text(name))?;
        csv.end_row()
    }

    /// Writes the rows of the result at `index`.
    pub fn write_rows(
        self,
        index: usize,
        result: &Forecast,
        csv: &mut CsvWriter<impl Write>,
    ) -> io::Result<()> {
        let (pivots, rows) = (Self::pivots(index, result), self.rows(result));
        for first in (0..rows).step_by(BLOCK_ROWS) {
            let block = first..rows.min(first + BLOCK_ROWS);
            let columns = self.columns(result, block.clone());
            for row in 0..block.len() {
                pivots.values().try_for_each(|value| csv.value(value))?;
                columns.iter().try_for_each(|(_, column)| match column {
                    Column::Flags(flags) => csv.value(&flags[row].into()),
                    Column::Counts(counts) => csv.value(&counts[row].into()),
                    Column::Numbers(numbers) => csv.number(numbers[row]),
                })?;
                csv.end_row()?;
            }
        }
        Ok(())
    }

    /// Writes the header and the rows of all results.
    pub fn write_csv(
        self,
        results: &[Forecast],
        csv: &mut CsvWriter<impl Write>,
    ) -> io::Result<()> {
        let varied: Vec<_> =
            results.iter().take(1).flat_map(|first| first.varied.keys().cloned()).collect();
        self.write_header(&varied, csv)?;
        results
            .iter()
            .enumerate()
            .try_for_each(|(index, result)| self.write_rows(index, result, csv))
    }
}

fn trial_columns(trials: &[Trial], rows: Range<usize>) -> Vec<(String, Column)> {
    let trials = &trials[rows.clone()];
    let numbers = |of: &dyn Fn(&Trial) -> f64| Column::Numbers(trials.iter().map(of).collect());
    let counts =
        |of: fn(&Trial) -> u32| Column::Counts(trials.iter().map(|t| of(t).into()).collect());
    let mut columns = vec![
        ("trial".into(), Column::Counts(rows.map(|index| index as i64).collect())),
        ("finished".into(), Column::Flags(trials.iter().map(|trial| trial.finished).collect())),
        ("wall_clock_h".into(), numbers(&|trial| trial.wall_clock().hours())),
        ("cost_usd".into(), numbers(&Trial::cost_usd)),
        ("preemptions".into(), counts(|trial| trial.preemptions)),
        ("failures".into(), counts(|trial| trial.failures)),
    ];
    let buckets = || EnumMap::<Bucket, ()>::default().into_iter().map(|(bucket, ())| bucket);
    columns.extend(buckets().map(|b| (format!("{}_usd", b.name()), numbers(&|t| t.usd[b]))));
    let charges = EnumMap::<Charge, ()>::default().into_iter().map(|(charge, ())| charge);
    columns.extend(charges.map(|c| (format!("{}_usd", c.name()), numbers(&|t| t.charges[c]))));
    columns.extend(buckets().map(|b| (format!("{}_h", b.name()), numbers(&|t| t.time[b].hours()))));
    columns
}

/// Each quantity is ranked on its own, so a row is not one trial.
fn percentile_columns(trials: &[Trial], rows: Range<usize>) -> Vec<(String, Column)> {
    let percentiles = || rows.clone().map(|row| row as i64 + 1);
    let ranked = |of: fn(&Trial) -> f64| {
        let sample = Sample::of(trials, of);
        let at = |percentile| sample.quantile(percentile as f64 / 100.0).unwrap_or(f64::NAN);
        Column::Numbers(percentiles().map(at).collect())
    };
    vec![
        ("percentile".into(), Column::Counts(percentiles().collect())),
        ("wall_clock_h".into(), ranked(|trial| trial.wall_clock().hours())),
        ("cost_usd".into(), ranked(Trial::cost_usd)),
        ("preemptions".into(), ranked(|trial| trial.preemptions.into())),
        ("failures".into(), ranked(|trial| trial.failures.into())),
    ]
}
