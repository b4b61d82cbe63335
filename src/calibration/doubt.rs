//! The step model's own error, as a sum of causes that candidates may share.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::luck::{Cause, Luck};

/// The 95th percentile of the standard normal distribution.
const Z95: f64 = 1.644_853_626_951_472_2;

/// The logarithm of the true step time over the simulated one: a shift and independent normal terms.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Doubt {
    pub shift: f64,
    pub terms: Vec<(Cause, f64)>,
    /// Why the doubt is wider than usual, or narrower.
    pub notes: Vec<String>,
}

impl Doubt {
    pub fn sd(&self) -> f64 {
        self.terms.iter().map(|(_, weight)| weight * weight).sum::<f64>().sqrt()
    }

    /// The best estimate over the simulated time.
    pub fn correction(&self) -> f64 {
        libm::exp(self.shift)
    }

    /// The 5th and 95th percentiles over the best estimate.
    pub fn interval(&self) -> (f64, f64) {
        (libm::exp(-Z95 * self.sd()), libm::exp(Z95 * self.sd()))
    }

    /// One trial's true step time over the best estimate.
    pub fn draw(&self, luck: Luck) -> f64 {
        let term = |&(cause, weight): &(Cause, f64)| {
            weight * luck.stream(cause).sample::<f64, _>(StandardNormal)
        };
        libm::exp(self.terms.iter().map(term).sum())
    }
}
