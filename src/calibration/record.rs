//! The model's record: how far it missed runs that were left out of its fit.

use std::collections::{BTreeMap, BTreeSet};

use enum_map::{Enum, EnumMap};
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::doubt::Z95;
use super::setting::{Class, Pairing, Setting, Source};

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
    /// A model of this shape, on this GPU, with this stack.
    SameJob,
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
    /// The shapes that were measured, by class, stack, architecture and GPU.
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
    pub fn of_evidence<'a>(pairings: impl Iterator<Item = &'a Pairing>) -> Self {
        let mut measured = BTreeMap::<_, BTreeSet<_>>::new();
        for pairing in pairings {
            measured
                .entry(prefix(pairing) + &pairing.gpu)
                .or_default()
                .insert(pairing.shape.clone());
        }
        let sd = EnumMap::from_fn(|_| EnumMap::from_fn(|_| UNKNOWN_SD));
        Self { sd, shares: EnumMap::from_fn(|_| 1.0 / 7.0), measured }
    }

    pub fn evidence(&self, pairing: &Pairing) -> Evidence {
        let prefix = prefix(pairing);
        if self
            .measured
            .get(&format!("{prefix}{}", pairing.gpu))
            .is_some_and(|shapes| shapes.contains(&pairing.shape))
        {
            Evidence::SameJob
        } else if self.measured.keys().any(|key| key.starts_with(&prefix)) {
            Evidence::SamePairing
        } else {
            Evidence::Thin
        }
    }

    /// Sets the widths from all left-out errors, and the shares from those of left-out models.
    pub fn learn(&mut self, all: &[LeftOut], new_models: &[LeftOut]) {
        for (class, widths) in &mut self.sd {
            let mut last: Option<f64> = None;
            let found = widths.map(|evidence, _| {
                width(
                    all.iter()
                        .filter(|run| {
                            run.setting.pairing.class == class && run.evidence == evidence
                        })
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
        self.shares = self.shares_of(new_models).unwrap_or(self.shares);
    }

    /// Regresses the product of each pair's errors on the sources that the pair shares.
    fn shares_of(&self, runs: &[LeftOut]) -> Option<EnumMap<Source, f64>> {
        let scaled = |run: &LeftOut| {
            (run.residual / self.sd[run.setting.pairing.class][run.evidence]).clamp(-2.5, 2.5)
        };
        let runs: Vec<_> =
            runs.iter().map(|run| (run.setting.causes(), scaled(run), run.weight)).collect();
        let sources = self.shares.len();
        let (mut matrix, mut products) =
            (DMatrix::<f64>::zeros(sources, sources), DVector::<f64>::zeros(sources));
        for (index, (causes, error, weight)) in runs.iter().enumerate() {
            for (others, other_error, other_weight) in &runs[..=index] {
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

fn prefix(pairing: &Pairing) -> String {
    format!("{:?} {} {} ", pairing.class, pairing.stack, pairing.architecture).to_lowercase()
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
