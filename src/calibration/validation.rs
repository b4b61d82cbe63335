//! Judging a fit by the runs that it has not seen: whole suites, models and pairings left out.

use std::collections::BTreeMap;

use enum_map::{Enum, EnumMap};
use rayon::prelude::*;
use serde::Serialize;

use super::fit::Fit;
use super::measurements::sizes;
use super::record::{LeftOut, Record};
use super::runs::RunRow;
use super::setting::Setting;
use crate::error::Result;

/// What is left out of the fit together with a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Enum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    Suite,
    /// Every model of its widths.
    Model,
    /// Every run of its stack on its GPU architecture.
    Pairing,
}

/// One run's measured time and the predictions of it.
#[derive(Debug, Clone, Serialize)]
pub struct Judged {
    pub place: String,
    pub family: String,
    pub gpu: String,
    pub measured_s: f64,
    pub fitted_s: f64,
    pub left_out_s: EnumMap<Fold, f64>,
}

/// `runs` are the fit's observations, under its constants.
pub fn validate(fit: &Fit, runs: &[RunRow]) -> Result<(Record, Vec<Judged>)> {
    let steps = runs.par_iter().map(RunRow::simulate).collect::<Result<Vec<_>>>()?;
    let settings: Vec<_> = runs
        .iter()
        .zip(&steps)
        .map(|(run, step)| Setting::of(&run.training, &step.layout))
        .collect();
    let mut judged: Vec<_> = (runs.iter().zip(&steps).zip(&settings))
        .map(|((run, step), setting)| Judged {
            place: run.place.clone(),
            family: run.family.clone(),
            gpu: setting.gpu.clone(),
            measured_s: run.measured.step_time_s.unwrap_or_default(),
            fitted_s: step.seconds(),
            left_out_s: EnumMap::default(),
        })
        .collect();
    let families = sizes(runs.iter().map(|run| &*run.family));
    let mut errors = EnumMap::<Fold, Vec<LeftOut>>::default();
    for (fold, errors) in &mut errors {
        let mut sets = BTreeMap::<String, Vec<usize>>::new();
        for (index, (run, setting)) in runs.iter().zip(&settings).enumerate() {
            let key = match fold {
                Fold::Suite => run.suite.clone(),
                Fold::Model => setting.shape.clone(),
                Fold::Pairing => format!("{} {}", setting.stack, setting.architecture),
            };
            sets.entry(key).or_default().push(index);
        }
        let sets: Vec<_> = sets.into_values().collect();
        for (set, constants) in sets.iter().zip(fit.without(&sets)?) {
            let others =
                settings.iter().enumerate().filter(|(index, _)| set.binary_search(index).is_err());
            let rest = Record::of_evidence(others.map(|(_, setting)| setting));
            let steps =
                set.par_iter().map(|&index| runs[index].with_constants(&constants).simulate());
            for (&index, step) in set.iter().zip(steps.collect::<Result<Vec<_>>>()?) {
                judged[index].left_out_s[fold] = step.seconds();
                errors.push(LeftOut {
                    evidence: rest.evidence(&settings[index]),
                    residual: libm::log(judged[index].measured_s / step.seconds()),
                    weight: 1.0 / families[&*runs[index].family] as f64,
                    setting: settings[index].clone(),
                });
            }
        }
    }
    let mut record = Record::of_evidence(settings.iter());
    record.learn(errors.as_slice());
    Ok((record, judged))
}
