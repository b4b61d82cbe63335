//! The model's record: how far it missed runs that were left out of its fit.

use std::collections::{BTreeMap, BTreeSet};

use enum_map::{Enum, EnumMap};
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::doubt::Z95;
use super::setting::{Class, Setting, Source};

/// A quantile of fewer errors than this is not trusted.
const FEWEST_ERRORS: usize = 20;
/// Assumption: the width where no left-out run is like the one asked about, over the last known width.
const UNKNOWN_WIDENING: f64 = 1.3;
/// Assumption: the error of a dense model if the table was too small to tell.
const UNKNOWN_SD: f64 = 0.15;
/// No source is ruled out altogether, however the estimate falls.
const LEAST_SHARE: f64 = 0.03;

/// How near the measured runs come to the one asked about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Enum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// A model of this shape, on this GPU, with this stack, year and precision.
    SameJob,
    /// The same, but in another year or precision.
    SameModel,
    /// This class of model, on this GPU architecture, with this stack.
    SamePairing,
    Thin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// Standard deviations of the logarithm, such that P5 to P95 held 90% of the left-out runs.
    pub sd: EnumMap<Class, EnumMap<Evidence, f64>>,
    /// Each source's share of that variance.
    pub shares: EnumMap<Source, f64>,
    /// The shapes, years and precisions that were measured, by class, stack, architecture and GPU.
    measured: BTreeMap<String, BTreeSet<String>>,
}

/// A run's error under constants that were fitted without it.
#[derive(Debug, Clone)]
pub struct LeftOut {
    pub setting: Setting,
    pub evidence: Evidence,
    pub residual: f64,
    pub weight: f64,
}

impl Record {
    /// A record that knows only what was measured.
    pub fn of_evidence<'a>(settings: impl Iterator<Item = &'a Setting>) -> Self {
        let mut measured = BTreeMap::<_, BTreeSet<_>>::new();
        for setting in settings {
            measured.entry(pairing(setting) + &setting.gpu).or_default().insert(job(setting));
        }
        let sd = EnumMap::from_fn(|_| EnumMap::from_fn(|_| UNKNOWN_SD));
        Self { sd, shares: EnumMap::from_fn(|_| 1.0 / 7.0), measured }
    }

    pub fn evidence(&self, setting: &Setting) -> Evidence {
        let (pairing, shape) = (pairing(setting), format!("{} ", setting.shape));
        match self.measured.get(&format!("{pairing}{}", setting.gpu)) {
            Some(jobs) if jobs.contains(&job(setting)) => Evidence::SameJob,
            Some(jobs) if jobs.iter().any(|job| job.starts_with(&shape)) => Evidence::SameModel,
            _ if self.measured.keys().any(|key| key.starts_with(&pairing)) => Evidence::SamePairing,
            _ => Evidence::Thin,
        }
    }

    /// Sets the widths and the shares from the errors of each way of leaving runs out.
    pub fn learn(&mut self, folds: &[Vec<LeftOut>]) {
        for (class, widths) in &mut self.sd {
            let mut last: Option<f64> = None;
            let found = widths.map(|evidence, _| {
                width(
                    folds
                        .iter()
                        .flatten()
                        .filter(|run| run.setting.class == class && run.evidence == evidence)
                        .collect(),
                )
            });
            let first_known = found.values().flatten().next().copied().unwrap_or(UNKNOWN_SD);
            for (evidence, sd) in widths {
                // Less evidence never gives a narrower interval.
                *sd = match (found[evidence], last) {
                    (Some(found), last) => found.max(last.unwrap_or(0.0)),
                    (None, Some(last)) if evidence == Evidence::Thin => last * UNKNOWN_WIDENING,
                    (None, last) => last.unwrap_or(first_known),
                };
                last = Some(*sd);
            }
        }
        self.shares = self.shares_of(folds).unwrap_or(self.shares);
    }

    /// Regresses the product of each pair's errors on the sources that the pair shares.
    fn shares_of(&self, folds: &[Vec<LeftOut>]) -> Option<EnumMap<Source, f64>> {
        let scaled = |run: &LeftOut| {
            (run.residual / self.sd[run.setting.class][run.evidence]).clamp(-2.5, 2.5)
        };
        let sources = self.shares.len();
        let (mut matrix, mut products) =
            (DMatrix::<f64>::zeros(sources, sources), DVector::<f64>::zeros(sources));
        for fold in folds {
            let runs: Vec<_> =
                fold.iter().map(|run| (run.setting.causes(), scaled(run), run.weight)).collect();
            let pairs = runs
                .iter()
                .enumerate()
                .flat_map(|(index, run)| runs[..=index].iter().map(move |other| (run, other)));
            for ((causes, error, weight), (others, other_error, other_weight)) in pairs {
                let shared = || {
                    (0..sources)
                        .filter(|&source| causes.as_slice()[source] == others.as_slice()[source])
                };
                for row in shared() {
                    products[row] += weight * other_weight * error * other_error;
                    shared().for_each(|column| matrix[(row, column)] += weight * other_weight);
                }
            }
        }
        let variances = matrix.cholesky()?.solve(&products).map(|variance| variance.max(0.0));
        let shares = (&variances / variances.sum()).map(|share| share.max(LEAST_SHARE));
        Some(EnumMap::from_fn(|source: Source| shares[source.into_usize()] / shares.sum()))
    }
}

fn pairing(setting: &Setting) -> String {
    format!("{:?} {} {} ", setting.class, setting.stack, setting.architecture).to_lowercase()
}

fn job(setting: &Setting) -> String {
    format!("{} {} {}", setting.shape, setting.year, setting.precision)
}

fn width(mut runs: Vec<&LeftOut>) -> Option<f64> {
    runs.sort_by(|a, b| a.residual.abs().total_cmp(&b.residual.abs()));
    let mut left = 0.9 * runs.iter().map(|run| run.weight).sum::<f64>();
    let edge = runs.iter().find(|run| {
        left -= run.weight;
        left <= 0.0
    });
    edge.filter(|_| runs.len() >= FEWEST_ERRORS).map(|run| run.residual.abs() / Z95)
}
