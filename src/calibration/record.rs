//! The model's record: how far it missed runs that were left out of its fit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use enum_map::{Enum, EnumMap};
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::doubt::Z95;
use super::setting::{Class, Setting, Source};

/// A quantile of fewer errors than this is not trusted.
const FEWEST_ERRORS: usize = 20;
/// Assumption: a pairing that nobody measured is at least this much less certain than one that was.
const THIN_WIDENING: f64 = 1.3;
/// Assumption: runs say little of software that is more years than this newer or older.
const NEAR_YEARS: u32 = 2;
/// A stack's own width rests on few suites, so only this power of it is used.
const STACK_TRUST: f64 = 0.6;
/// A narrow record may be that of one publisher on one machine.
const LEAST_STACK_FACTOR: f64 = 0.75;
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
    /// This class of model, on this GPU architecture, with this stack of about this age.
    SamePairing,
    Thin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// Standard deviations of the logarithm, such that P5 to P95 held 90% of the left-out runs.
    pub sd: EnumMap<Class, EnumMap<Evidence, f64>>,
    /// Each stack's factor on that, where its pairing with the GPU was measured.
    pub stacks: BTreeMap<String, f64>,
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
        Self { sd, stacks: BTreeMap::new(), shares: EnumMap::from_fn(|_| 1.0 / 7.0), measured }
    }

    pub fn evidence(&self, setting: &Setting) -> Evidence {
        let (pairing, shape) = (pairing(setting), format!("{} ", setting.shape));
        let is_recent = |job: &String| {
            let year = job.rsplit(' ').nth(1).and_then(|year| year.parse::<u32>().ok());
            year.is_some_and(|year| year.abs_diff(setting.year) <= NEAR_YEARS)
        };
        let mut paired = self.measured.iter().filter(|(key, _)| key.starts_with(&pairing));
        if !paired.any(|(_, jobs)| jobs.iter().any(is_recent)) {
            return Evidence::Thin;
        }
        match self.measured.get(&format!("{pairing}{}", setting.gpu)) {
            Some(jobs) if jobs.contains(&job(setting)) => Evidence::SameJob,
            Some(jobs) if jobs.iter().any(|job| job.starts_with(&shape)) => Evidence::SameModel,
            _ => Evidence::SamePairing,
        }
    }

    pub fn sd(&self, setting: &Setting) -> f64 {
        let evidence = self.evidence(setting);
        let stack = self.stacks.get(&setting.stack).filter(|_| evidence != Evidence::Thin);
        self.sd[setting.class][evidence] * stack.unwrap_or(&1.0)
    }

    /// Sets the widths and the shares from the errors of each way of leaving runs out.
    pub fn learn(&mut self, folds: &[Vec<LeftOut>]) {
        let errors = |holds: &dyn Fn(&LeftOut) -> bool| -> Vec<_> {
            folds
                .iter()
                .flatten()
                .filter(|run| holds(run))
                .map(|run| (run.residual, run.weight))
                .collect()
        };
        for (class, widths) in &mut self.sd {
            // Less evidence never gives a narrower interval: levels that say otherwise are pooled.
            let of_levels = |levels: &Range<usize>| {
                width(errors(&|run| {
                    run.setting.class == class && levels.contains(&run.evidence.into_usize())
                }))
            };
            let mut pools: Vec<Range<usize>> = Vec::new();
            for level in 0..widths.len() {
                let mut pool = level..level + 1;
                while let Some(nearer) = pools.pop_if(|nearer| {
                    of_levels(nearer).is_none() || of_levels(nearer) > of_levels(&pool)
                }) {
                    pool.start = nearer.start;
                }
                pools.push(pool);
            }
            for pool in pools {
                widths.as_mut_slice()[pool.clone()].fill(of_levels(&pool).unwrap_or(UNKNOWN_SD));
            }
            widths[Evidence::Thin] =
                widths[Evidence::Thin].max(widths[Evidence::SamePairing] * THIN_WIDENING);
        }
        let standard =
            |run: &LeftOut| (run.residual / self.sd[run.setting.class][run.evidence], run.weight);
        let stacks: BTreeSet<_> = folds.iter().flatten().map(|run| &run.setting.stack).collect();
        let factor = |stack: &String| {
            let own = folds
                .iter()
                .flatten()
                .filter(|run| run.setting.stack == *stack && run.evidence != Evidence::Thin);
            Some((
                stack.clone(),
                libm::pow(width(own.map(standard).collect())?, STACK_TRUST).max(LEAST_STACK_FACTOR),
            ))
        };
        self.stacks = stacks.into_iter().filter_map(factor).collect();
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

/// The standard deviation whose P5 to P95 holds 90% of these weighted errors.
fn width(mut errors: Vec<(f64, f64)>) -> Option<f64> {
    errors.sort_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
    let mut left = 0.9 * errors.iter().map(|(_, weight)| weight).sum::<f64>();
    let edge = errors.iter().find(|(_, weight)| {
        left -= weight;
        left <= 0.0
    });
    edge.filter(|_| errors.len() >= FEWEST_ERRORS).map(|(error, _)| error.abs() / Z95)
}
