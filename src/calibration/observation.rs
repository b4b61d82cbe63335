//! Measurements as residuals, with their slopes against the constants.

use std::ops::RangeInclusive;

use enum_map::Enum;

use super::collectives::CollectiveRow;
use super::runs::RunRow;
use crate::constants::{Constant, Constants, Values};
use crate::error::Result;
use crate::step::{Layout, Memory, Training};

/// The relative change in a constant from which its slope is taken.
const NUDGE: f64 = 0.02;
/// A verdict on fit should be right by this share of the memory.
const FIT_MARGIN: f64 = 0.015;

const STEP_CONSTANTS: RangeInclusive<Constant> = Constant::MatmulEfficiency..=Constant::Jitter;
pub const COLLECTIVE_CONSTANTS: RangeInclusive<Constant> =
    Constant::CollectiveBaseUs..=Constant::SendBandwidth;
const MEMORY_CONSTANTS: RangeInclusive<Constant> =
    Constant::ActivationMemory..=Constant::Fragmentation;

type Change<'a> = &'a dyn Fn(&mut Values);

#[derive(Debug, Clone, Copy)]
pub enum Subject<'a> {
    StepTime(&'a RunRow),
    Memory(&'a RunRow),
    Fit(&'a RunRow),
    Collective(&'a CollectiveRow),
}

#[derive(Debug, Clone, Copy)]
pub struct Observation<'a> {
    pub subject: Subject<'a>,
    /// How far this one may be expected to miss, as a logarithm.
    pub noise: f64,
}

/// An observation to first order, in logarithms.
#[derive(Debug, Clone, Default)]
pub struct Linear {
    /// Measured over simulated.
    pub residual: f64,
    pub slopes: Vec<(Constant, f64)>,
}

impl Observation<'_> {
    pub fn scopes(&self) -> Vec<String> {
        match self.subject {
            Subject::StepTime(run) | Subject::Memory(run) | Subject::Fit(run) => {
                run.training.scopes()
            }
            Subject::Collective(row) => row.scopes(),
        }
    }

    /// Slopes cost a simulation each, so they are taken only if asked for.
    pub fn linear(&self, constants: &Constants, with_slopes: bool) -> Result<Linear> {
        let slopes = |range: RangeInclusive<Constant>, of: &dyn Fn(Change) -> f64| {
            let all =
                (range.start().into_usize()..=range.end().into_usize()).map(Constant::from_usize);
            let base = if with_slopes { of(&|_| ()) } else { return Vec::new() };
            let slope = |constant| {
                libm::log(of(&|values| values[constant] *= 1.0 - NUDGE) / base)
                    / libm::log(1.0 - NUDGE)
            };
            all.map(|constant| (constant, slope(constant)))
                .filter(|(_, slope)| slope.abs() > 1e-5)
                .collect()
        };
        let run = match self.subject {
            Subject::StepTime(run) | Subject::Memory(run) | Subject::Fit(run) => {
                run.with_constants(constants)
            }
            Subject::Collective(row) => {
                let base = row.values(constants);
                let micros = |change: Change| {
                    let mut values = base;
                    change(&mut values);
                    1e6 * row.simulate(&values).transfer.seconds()
                };
                let residual = libm::log(row.time_us.unwrap_or_default() / micros(&|_| ()));
                return Ok(Linear { residual, slopes: slopes(COLLECTIVE_CONSTANTS, &micros) });
            }
        };
        let (training, measured) = (&run.training, run.measured);
        let located = |error: crate::error::Error| error.at(&run.place);
        let of_memory = |layout: Layout, read: &dyn Fn(&Memory) -> f64| {
            slopes(MEMORY_CONSTANTS, &|change| read(&training.with_values(change).memory(&layout)))
        };
        Ok(match (self.subject, measured.memory_gib) {
            (Subject::Memory(_), Some((kind, gib))) => {
                let step = run.simulate().map_err(located)?;
                Linear {
                    residual: libm::log(gib / kind.of(&step.memory)),
                    slopes: of_memory(step.layout, &|memory| kind.of(memory)),
                }
            }
            (Subject::Fit(_), _) => {
                let (layout, memory) = leanest(training, &run).map_err(located)?;
                let room = -libm::log(memory.fullness());
                // A verdict that is right with some margin says nothing more.
                match if measured.fits == Some(false) {
                    (room + FIT_MARGIN).max(0.0)
                } else {
                    (room - FIT_MARGIN).min(0.0)
                } {
                    0.0 => Linear::default(),
                    residual => Linear { residual, slopes: of_memory(layout, &Memory::needed) },
                }
            }
            _ => {
                let step = run.simulate().map_err(located)?;
                let seconds =
                    |change: Change| training.with_values(change).rough_seconds(&step.layout);
                let residual = libm::log(measured.step_time_s.unwrap_or_default() / step.seconds());
                Linear { residual, slopes: slopes(STEP_CONSTANTS, &seconds) }
            }
        })
    }
}

fn leanest(training: &Training, run: &RunRow) -> Result<(Layout, Memory)> {
    let layouts = crate::step::candidates(training, &run.request)?;
    let sized = layouts.iter().map(|layout| (*layout, training.memory(layout)));
    Ok(sized
        .min_by(|a, b| a.1.fullness().total_cmp(&b.1.fullness()))
        .unwrap_or((layouts[0], Memory::default())))
}
