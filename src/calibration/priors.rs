//! Where a fit starts, and how far it may move each constant.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::constants::{Constant, Constants};
use crate::error::Result;
use crate::files;

#[derive(Debug, Deserialize)]
pub struct Priors {
    constants: BTreeMap<Constant, Prior>,
    factors: Constants,
}

#[derive(Debug, Deserialize)]
struct Prior {
    start: f64,
    /// By kind of scope, which is a scope's first word.
    spread: BTreeMap<String, f64>,
}

impl Priors {
    pub fn built_in() -> Result<Self> {
        files::parse_toml("priors", include_str!("../../calibration/priors.toml"))
    }

    pub fn start(&self) -> Constants {
        let mut start = self.factors.clone();
        self.constants
            .iter()
            .for_each(|(&constant, prior)| start.scale("all", constant, prior.start));
        start
    }

    /// The standard deviation of a factor's logarithm; none where the constant cannot belong.
    pub fn spread(&self, scope: &str, constant: Constant) -> Option<f64> {
        self.constants.get(&constant)?.spread.get(scope.split(' ').next()?).copied()
    }
}
