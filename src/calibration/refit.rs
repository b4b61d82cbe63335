//! The built-in constants, fitted again to a user's pilots.

use std::collections::BTreeMap;

use statrs::statistics::{Data, Median};

use super::doubt::Pilot;
use super::fit::Fit;
use super::measurements::Measurements;
use super::pilots::Pilots;
use super::runs::RunRow;
use super::setting::{Setting, Source};
use super::{CalibrationFile, Fitted, built_in, observation};
use crate::constants::{Constant, Constants};
use crate::error::Result;

/// The constants explain no more than this of a job's miss, as a logarithm. Made to explain more,
/// they find a cause that one layout alone suffers from, and the layout search then escapes it.
const MOST_EXPLAINED: f64 = 0.2;

pub fn to(Pilots { stored, measurements, .. }: Pilots) -> Result<Fitted> {
    let start = built_in()?.with(stored.clone()).constants;
    let before = misses(&measurements, &start)?;
    let tempered = tempered(measurements.clone(), &before);
    let (factors, _) = Fit::in_turn(&tempered.observations(), &start, pilot_freedom)?;
    let after = misses(&measurements, &start.times(&factors))?;
    let pilot =
        |((miss_before, _), (miss_after, setting))| Pilot { miss_before, miss_after, setting };
    let pilots = before.into_iter().zip(after).map(pilot).collect();
    let new = CalibrationFile { constants: factors, pilots, ..CalibrationFile::default() };
    Ok(Fitted { file: stored.with(new), judged: Vec::new(), notes: measurements.notes })
}

/// Each timed run's measured time over its simulated one, and its setting.
fn misses(measurements: &Measurements, constants: &Constants) -> Result<Vec<(f64, Setting)>> {
    let miss = |run: &RunRow| {
        let step = run.with_constants(constants).simulate()?;
        let measured = run.measured.step_time_s.unwrap_or_default();
        Ok((measured / step.seconds(), Setting::of(&run.training, &step.layout)))
    };
    measurements.timed_runs().map(miss).collect()
}

/// The measurements without the part of each job's miss that is left to the doubt.
fn tempered(mut measurements: Measurements, misses: &[(f64, Setting)]) -> Measurements {
    let job = |setting: &Setting| setting.causes()[Source::Job];
    let mut jobs = BTreeMap::<_, Vec<f64>>::new();
    for (miss, setting) in misses {
        jobs.entry(job(setting)).or_default().push(libm::log(*miss));
    }
    let excess = |(job, misses)| {
        let usual = Data::new(misses).median();
        (job, usual - usual.clamp(-MOST_EXPLAINED, MOST_EXPLAINED))
    };
    let excess: BTreeMap<_, _> = jobs.into_iter().map(excess).collect();
    let times = measurements.runs.iter_mut().filter_map(|run| run.measured.step_time_s.as_mut());
    for (seconds, (_, setting)) in times.zip(misses) {
        *seconds *= libm::exp(-excess[&job(setting)]);
    }
    measurements
}

/// How far pilots may move a fitted constant, as a share of its prior's spread.
fn pilot_freedom(scope: &str, constant: Constant) -> f64 {
    match (
        observation::COLLECTIVE_CONSTANTS.contains(&constant),
        scope.starts_with("network") || scope.starts_with("link"),
    ) {
        // Fabrics of one kind differ much more from site to site than GPUs and software do.
        (true, true) => 3.0,
        // A slow host explains any miss of a layout that is near being held back by it.
        _ if constant == Constant::LaunchUs => 0.1,
        _ => 0.35,
    }
}
