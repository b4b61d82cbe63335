//! The fit: robust Gauss-Newton on logarithms, with every factor pulled toward its prior.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::observation::{Linear, Observation};
use super::priors::Priors;
use crate::constants::{Constant, Constants};
use crate::error::{Error, Result};

/// Beyond this residual an observation counts by its size, not by its square.
const HUBER_KNEE: f64 = 0.04;
const MAX_ROUNDS: usize = 14;
const MAX_MOVE: f64 = 0.8;
const REWEIGHTINGS: usize = 3;
/// The fit ends once a round lowers its cost by less than this share.
const TOLERANCE: f64 = 0.002;

/// The share of its prior's spread by which a scope's constant may move.
pub type Freedom = fn(&str, Constant) -> f64;

/// One factor that the fit may move.
#[derive(Debug, Clone)]
struct Unknown {
    scope: String,
    constant: Constant,
    spread: f64,
}

/// A residual and its slopes against the unknowns, each of which is in units of its spread.
#[derive(Debug, Clone)]
struct Equation {
    residual: f64,
    noise: f64,
    slopes: Vec<(usize, f64)>,
}

pub struct Fit<'a> {
    observations: &'a [Observation<'a>],
    start: Constants,
    unknowns: Vec<Unknown>,
    position: DVector<f64>,
    equations: Vec<Equation>,
}

impl<'a> Fit<'a> {
    /// Fits each set in turn, on top of `start` and of the fits before it. Gives the factors of
    /// all of them, and the last fit.
    pub fn in_turn(
        sets: &'a [Vec<Observation<'a>>; 3],
        start: &Constants,
        freedom: Freedom,
    ) -> Result<(Constants, Self)> {
        let mut factors = Constants::default();
        let mut fit = |observations: &'a [Observation<'a>]| {
            let fit = Self::new(observations, start.clone().times(&factors), freedom)?;
            factors = fit.scaled(factors.clone(), &fit.position);
            Ok(fit)
        };
        let last = fit(&sets[0]).and_then(|_| fit(&sets[1])).and_then(|_| fit(&sets[2]))?;
        Ok((factors, last))
    }

    fn new(
        observations: &'a [Observation<'a>],
        start: Constants,
        freedom: Freedom,
    ) -> Result<Self> {
        let priors = Priors::built_in()?;
        let scopes: Vec<_> = observations.iter().map(Observation::scopes).collect();
        let mut fit = Self {
            observations,
            start,
            unknowns: Vec::new(),
            position: DVector::zeros(0),
            equations: Vec::new(),
        };
        let mut indices = BTreeMap::new();
        for _ in 0..MAX_ROUNDS {
            let linears = fit.linearize(&fit.position, true)?;
            let cost = fit.cost(&fit.position, &linears);
            fit.equations.clear();
            for ((linear, scopes), observation) in linears.iter().zip(&scopes).zip(observations) {
                let mut slopes = Vec::new();
                for (&(constant, slope), scope) in linear
                    .slopes
                    .iter()
                    .flat_map(|slope| scopes.iter().map(move |scope| (slope, scope)))
                {
                    let Some(spread) = priors
                        .spread(scope, constant)
                        .map(|spread| spread * freedom(scope, constant))
                    else {
                        continue;
                    };
                    let index = *indices.entry((scope, constant)).or_insert_with(|| {
                        fit.unknowns.push(Unknown { scope: scope.clone(), constant, spread });
                        fit.unknowns.len() - 1
                    });
                    slopes.push((index, slope * spread));
                }
                fit.equations.push(Equation {
                    residual: linear.residual,
                    noise: observation.noise,
                    slopes,
                });
            }
            fit.position.resize_vertically_mut(fit.unknowns.len(), 0.0);
            if fit.advance(cost)? >= cost * (1.0 - TOLERANCE) {
                break;
            }
        }
        Ok(fit)
    }

    /// For each set of observations, the constants that a fit without them reaches in one step from this one.
    pub fn without(&self, sets: &[Vec<usize>]) -> Result<Vec<Constants>> {
        let weights: Vec<_> =
            self.equations.iter().map(|equation| equation.weight(equation.residual)).collect();
        let matrix = self.normal_matrix(&weights)?;
        let (step, inverse) = (matrix.solve(&self.gradient(&weights)), matrix.inverse());
        let refit = |set: &Vec<usize>| {
            // By Woodbury's identity, only a system of the set's size needs solving.
            let mut reach = DMatrix::zeros(self.unknowns.len(), set.len());
            for (column, &row) in set.iter().enumerate() {
                self.equations[row].slopes.iter().for_each(|&(index, slope)| {
                    reach.column_mut(column).axpy(slope, &inverse.column(index), 1.0)
                });
            }
            let system = DMatrix::from_fn(set.len(), set.len(), |row, column| {
                let own = if row == column { 1.0 / weights[set[row]] } else { 0.0 };
                own - self.equations[set[row]]
                    .slopes
                    .iter()
                    .map(|&(index, slope)| slope * reach[(index, column)])
                    .sum::<f64>()
            });
            let residuals = DVector::from_iterator(
                set.len(),
                set.iter().map(|&row| self.equations[row].left_after(&step)),
            );
            let pull = system.lu().solve(&residuals).ok_or_else(unsolvable)?;
            Ok(self.scaled(self.start.clone(), &(&self.position + &step - reach * pull)))
        };
        sets.par_iter().map(refit).collect()
    }

    /// Moves toward the linear problem's solution as far as that lowers the cost, which it returns.
    fn advance(&mut self, cost: f64) -> Result<f64> {
        let mut step = DVector::zeros(self.unknowns.len());
        for _ in 0..REWEIGHTINGS {
            let weights: Vec<_> = self
                .equations
                .iter()
                .map(|equation| equation.weight(equation.left_after(&step)))
                .collect();
            step = self.normal_matrix(&weights)?.solve(&self.gradient(&weights));
        }
        // Slopes hold only nearby, so no factor moves further than this in one round.
        let furthest = step
            .iter()
            .zip(&self.unknowns)
            .map(|(distance, unknown)| distance.abs() * unknown.spread);
        step /= furthest.fold(MAX_MOVE, f64::max) / MAX_MOVE;
        for length in [1.0, 0.5, 0.25, 0.1] {
            let position = &self.position + &step * length;
            let linears = self.linearize(&position, false)?;
            let lower = self.cost(&position, &linears);
            if lower < cost {
                self.equations
                    .iter_mut()
                    .zip(linears)
                    .for_each(|(equation, linear)| equation.residual = linear.residual);
                self.position = position;
                return Ok(lower);
            }
        }
        Ok(cost)
    }

    fn gradient(&self, weights: &[f64]) -> DVector<f64> {
        let mut gradient = -&self.position;
        for (equation, weight) in self.equations.iter().zip(weights) {
            equation
                .slopes
                .iter()
                .for_each(|&(index, slope)| gradient[index] += weight * slope * equation.residual);
        }
        gradient
    }

    fn normal_matrix(&self, weights: &[f64]) -> Result<nalgebra::Cholesky<f64, nalgebra::Dyn>> {
        let mut matrix = DMatrix::identity(self.unknowns.len(), self.unknowns.len());
        for (equation, weight) in self.equations.iter().zip(weights) {
            for &(column, slope) in &equation.slopes {
                let mut column = matrix.column_mut(column);
                equation
                    .slopes
                    .iter()
                    .for_each(|&(row, other)| column[row] += weight * slope * other);
            }
        }
        matrix.cholesky().ok_or_else(unsolvable)
    }

    fn linearize(&self, position: &DVector<f64>, with_slopes: bool) -> Result<Vec<Linear>> {
        let constants = self.scaled(self.start.clone(), position);
        let linears: Vec<_> = self
            .observations
            .par_iter()
            .map(|observation| observation.linear(&constants, with_slopes))
            .collect();
        linears.into_iter().collect()
    }

    fn cost(&self, position: &DVector<f64>, linears: &[Linear]) -> f64 {
        let huber = |size: f64| {
            if size < HUBER_KNEE { size * size } else { HUBER_KNEE * (2.0 * size - HUBER_KNEE) }
        };
        let misses = linears
            .iter()
            .zip(self.observations)
            .map(|(linear, observation)| huber(linear.residual.abs()) / observation.noise.powi(2));
        misses.sum::<f64>() + position.norm_squared()
    }

    fn scaled(&self, mut constants: Constants, position: &DVector<f64>) -> Constants {
        for (unknown, distance) in self.unknowns.iter().zip(position.iter()) {
            constants.scale(&unknown.scope, unknown.constant, libm::exp(distance * unknown.spread));
        }
        constants
    }
}

impl Equation {
    fn left_after(&self, step: &DVector<f64>) -> f64 {
        self.residual - self.slopes.iter().map(|&(index, slope)| slope * step[index]).sum::<f64>()
    }

    fn weight(&self, residual: f64) -> f64 {
        (HUBER_KNEE / residual.abs()).min(1.0) / self.noise.powi(2)
    }
}

fn unsolvable() -> Error {
    Error::new("the measurements cannot be fitted").remedy("check them for absurd values")
}
