//! A row for each trial.

use std::io::{self, Write};

use enum_map::EnumMap;

use super::csv::CsvWriter;
use crate::catalog::short_name;
use crate::run::Bucket;
use crate::study::Forecast;

pub fn write_trials(results: &[Forecast], output: impl Write) -> io::Result<()> {
    let mut csv = CsvWriter::new(output);
    let buckets = EnumMap::<Bucket, ()>::default();
    let fixed = "scenario_id name gpu gpus provider tier trial finished wall_clock_h cost_usd preemptions failures";
    fixed.split(' ').try_for_each(|column| csv.text(column))?;
    for unit in ["usd", "h"] {
        buckets
            .iter()
            .try_for_each(|(bucket, ())| csv.text(&format!("{}_{unit}", bucket.name())))?;
    }
    csv.end_row()?;
    for (id, result) in results.iter().enumerate() {
        let market = &result.scenario.market;
        let (provider, tier) =
            (market.provider.as_deref().map(short_name), market.tier.map(|tier| tier.name()));
        let pivots = [
            id.into(),
            result.name.clone().into(),
            result.gpu.clone().into(),
            result.gpus.into(),
            provider.into(),
            tier.into(),
        ];
        for (index, trial) in result.trials.iter().enumerate() {
            pivots
                .iter()
                .chain(&[index.into(), trial.finished.into()])
                .try_for_each(|value| csv.value(value))?;
            csv.number(trial.wall_clock().hours())?;
            csv.number(trial.cost_usd())?;
            [trial.preemptions, trial.failures]
                .iter()
                .try_for_each(|&count| csv.value(&count.into()))?;
            trial.usd.values().try_for_each(|&usd| csv.number(usd))?;
            trial.time.values().try_for_each(|time| csv.number(time.hours()))?;
            csv.end_row()?;
        }
    }
    csv.finish()
}
