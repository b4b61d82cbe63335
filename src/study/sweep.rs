//! Sweeps: a grid of scenarios, computed in parallel and handed over in order.

use std::ops::Range;
use std::str::FromStr;

use rayon::prelude::*;
use serde::{Deserialize, Deserializer};

use super::answer::Answer;
use super::comparison::{Comparison, Grid, Point};
use super::flags::{CLUSTER, split_cluster};
use super::verdict::RELIABLY;
use super::{Candidate, Forecast, Study};
use crate::error::{Error, Result};

/// Points that each thread computes between two deliveries.
const POINTS_PER_THREAD: u64 = 16;
/// The most values of one key that are tried before the sweep starts.
const VALUES_CHECKED: usize = 64;

/// One of some equal parts of a sweep, written like `2/4`. The parts in order are the whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    number: u32,
    parts: u32,
}

impl Shard {
    /// Part `number` of `parts`, counted from 1.
    pub fn new(number: u32, parts: u32) -> Result<Self> {
        if (1..=parts).contains(&number) {
            return Ok(Self { number, parts });
        }
        let remedy = "parts are counted from 1, as in Slurm's --array=1-4 with 1/4 to 4/4";
        Err(Error::new(format!("there is no part {number} of {parts}")).remedy(remedy).usage())
    }

    fn of(self, points: u64) -> Range<u64> {
        let end = |number: u32| points * u64::from(number) / u64::from(self.parts);
        end(self.number - 1)..end(self.number)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self { number: 1, parts: 1 }
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once('/').and_then(|(number, parts)| {
            Some((number.trim().parse().ok()?, parts.trim().parse().ok()?))
        });
        let wrong = Error::new(format!("`{text}` is not a part")).remedy("write it like 2/4");
        numbers.ok_or(wrong.usage()).and_then(|(number, parts)| Self::new(number, parts))
    }
}

impl<'de> Deserialize<'de> for Shard {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::names::from_text(input)
    }
}

/// A grid of scenarios, or a part of one.
#[derive(Debug, Clone)]
pub struct Sweep {
    grid: Grid,
    /// The part to compute; all by default.
    pub shard: Shard,
    /// Whether each result keeps its trials, which takes megabytes.
    pub keep_trials: bool,
}

impl Sweep {
    /// The whole grid, without trials.
    pub fn new(comparison: &Comparison) -> Result<Self> {
        comparison.refuse_day_value("sweep")?;
        Ok(Self { grid: comparison.grid()?, shard: Shard::default(), keep_trials: false })
    }

    /// The points of the whole grid.
    pub fn points(&self) -> u64 {
        self.grid.points
    }

    /// The keys of every result's `varied`, in order.
    pub fn varied_keys(&self) -> Vec<String> {
        self.grid.varied_keys()
    }
}

impl Study {
    /// A result for each point, all in memory.
    pub fn sweep(&self, sweep: &Sweep) -> Result<Answer> {
        let results = self.sweep_points(sweep)?.collect::<Result<_>>()?;
        Ok(Answer { varied_keys: Some(sweep.varied_keys()), ..Answer::new(results) })
    }

    /// Each point's result in order, computed as it is asked for, so that memory stays flat.
    pub fn sweep_points<'a>(
        &'a self,
        sweep: &'a Sweep,
    ) -> Result<impl Iterator<Item = Result<Forecast>> + 'a> {
        self.check_values(&sweep.grid)?;
        let points = sweep.shard.of(sweep.grid.points);
        self.progress.expect_points(points.end - points.start);
        let each = if sweep.keep_trials { 1 } else { POINTS_PER_THREAD };
        let (size, end) = (each * rayon::current_num_threads() as u64, points.end);
        let sizes = Sizes::of(&sweep.grid);
        Ok(points.step_by(size as usize).flat_map(move |first| {
            let batch: Vec<_> = (first..end.min(first + size)).collect();
            let point = |index| self.point(sweep, sizes.as_ref(), index);
            batch.into_par_iter().map(point).collect::<Vec<_>>()
        }))
    }

    /// A slip of the pen fails now, in every shard alike. A value that only clashes with some
    /// values of other keys passes, and those points say so.
    fn check_values(&self, grid: &Grid) -> Result<()> {
        let mut pairs: Vec<_> = grid.corners().collect();
        for (first, last) in grid.corners() {
            for (axis, count) in grid.axes.iter().map(|axis| axis.values.len()).enumerate() {
                let values = (0..count).step_by(count.div_ceil(VALUES_CHECKED)).chain([count - 1]);
                let moved = |value| (grid.moved(first, axis, value), grid.moved(last, axis, value));
                pairs.extend(values.map(moved));
            }
        }
        let prepare = |index| self.prepare(&grid.point(index)?.draft).map(drop);
        let flaw = pairs.into_par_iter().find_map_first(|(first, last)| {
            let stopped = self.progress.advance(0).err();
            stopped.or_else(|| prepare(first).err().filter(|_| prepare(last).is_err()))
        });
        flaw.map_or(Ok(()), Err)
    }

    fn point(&self, sweep: &Sweep, sizes: Option<&Sizes>, index: u64) -> Result<Forecast> {
        let Point { draft, varied } = sweep.grid.point(index)?;
        let mut result = match self.prepare(&draft) {
            Ok(candidate) => self.forecast(candidate, self.trials)?,
            Err(clash) => {
                let scenario = draft.scenario().unwrap_or_default();
                let gpus = scenario.cluster.gpus.unwrap_or_default();
                Forecast { reason: Some(clash.one_line()), scenario, gpus, ..Forecast::default() }
            }
        };
        if !sweep.keep_trials {
            result.trials = Vec::new();
        }
        let smallest = sizes.filter(|_| result.feasible).and_then(|sizes| {
            let prepare = |index| self.prepare(&sweep.grid.point(index).ok()?.draft).ok();
            let alike = sizes.alike(&sweep.grid, index).filter_map(prepare);
            alike.map(|Candidate { forecast, .. }| forecast).find(|smaller| smaller.feasible)
        });
        self.progress.point_done()?;
        Ok(Forecast {
            scenario_id: Some(index),
            scaling_efficiency: smallest
                .and_then(|smallest| Some(rate_per_gpu(&result)? / rate_per_gpu(&smallest)?)),
            usd_per_billion_tokens: usd_per_billion_tokens(&result),
            varied,
            ..result
        })
    }
}

fn rate_per_gpu(result: &Forecast) -> Option<f64> {
    Some(result.step.as_ref()?.samples_per_s / f64::from(result.gpus))
}

fn usd_per_billion_tokens(result: &Forecast) -> Option<f64> {
    let run = result.run.as_ref().filter(|run| run.p_finished >= RELIABLY)?;
    Some(run.cost_usd.mean * 1e9 / super::measures::tokens(result, run.steps)?)
}

/// The axis on which a grid changes the cluster's size.
struct Sizes {
    axis: usize,
    /// For each value, what it says beside the size.
    kinds: Vec<String>,
    smallest_first: Vec<usize>,
}

impl Sizes {
    fn of(grid: &Grid) -> Option<Self> {
        let find = |key| grid.axes.iter().position(|axis| axis.key == key);
        let axis = find("cluster.gpus").or(find(CLUSTER))?;
        let split = |text: &String| {
            let (cluster, settings) = split_cluster(text);
            let (count, kind) = cluster.split_once(['x', 'X', '×']).unwrap_or((cluster, ""));
            let count = count.trim().parse().map_or(u64::MAX, |count: crate::units::Count| count.0);
            (count, format!("{}{settings:?}", kind.trim().to_lowercase()))
        };
        let (counts, kinds): (Vec<_>, Vec<_>) = grid.axes[axis].values.iter().map(split).unzip();
        let mut smallest_first: Vec<_> = (0..counts.len()).collect();
        smallest_first.sort_by_key(|&value| counts[value]);
        Some(Self { axis, kinds, smallest_first })
    }

    /// The points that differ from this one only in size, smallest first.
    fn alike(&self, grid: &Grid, index: u64) -> impl Iterator<Item = u64> {
        let kind = &self.kinds[grid.position(index, self.axis)];
        let values = self.smallest_first.iter().filter(move |&&value| self.kinds[value] == *kind);
        values.map(move |&value| grid.moved(index, self.axis, value))
    }
}
