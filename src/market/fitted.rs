//! The random process that a [`ZoneProfile`] stands for.
//!
//! A trial enters the stretches at a random point and follows them in order, so that bad ones
//! cluster as they did. About once in each pass it jumps to another random point. Zones share those
//! points, which keeps the correlation that was recorded between them.

use std::f64::consts::LOG2_E;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::profile::{Stretch, ZoneProfile};
use crate::luck::Stream;
use crate::units::Time;

#[derive(Debug, Clone, PartialEq)]
pub struct Fitted {
    stretches: Vec<Regime>,
    /// Of spells without capacity, and with it.
    sigma: [f64; 2],
    whole_losses: f64,
    single_losses: f64,
    between_jumps: Time,
    /// The share of recorded losses that happen.
    kept_losses: f64,
    /// The mean time to a loss beyond the recorded ones, and its mean length.
    extra_losses: Option<(Time, Time)>,
    losses_per_s: f64,
    availability: f64,
}

#[derive(Debug, Clone, PartialEq)]
struct Regime {
    end: Time,
    share: f64,
    /// The median spell without capacity, and with it.
    median: [Time; 2],
}

impl Fitted {
    /// The processes of zones recorded together, with `risk` times the interruptions. Further
    /// ones come at the rate of the median zone, so that no zone is immune to them.
    pub fn all(zones: &[&ZoneProfile], risk: f64) -> Vec<Self> {
        let median = |mut times: Vec<Time>| {
            times.sort_unstable();
            times.get(times.len() / 2).copied()
        };
        let (ups, downs) = zones.iter().filter_map(|zone| zone.mean_spells()).unzip();
        let extra = median(ups).zip(median(downs)).filter(|_| risk > 1.0);
        let extra = extra.map(|(up, down)| (up.scaled(1.0 / (risk - 1.0)), down));
        let pass = Time::from_hours(zones[0].hours());
        zones.iter().map(|zone| Self::new(zone, pass, risk.min(1.0), extra)).collect()
    }

    fn new(
        zone: &ZoneProfile,
        between_jumps: Time,
        kept_losses: f64,
        extra_losses: Option<(Time, Time)>,
    ) -> Self {
        let (sigma, mut end) = ([zone.down_sigma, zone.up_sigma], Time::ZERO);
        let regime = |&Stretch(hours, share, spells): &Stretch| {
            // The change of stretch brings about half a change of state by itself.
            let cycle = Time::from_hours(2.0 * hours / (f64::from(spells) - 0.5));
            let median =
                |share: f64, sigma: f64| cycle.scaled(share * libm::exp(-sigma * sigma / 2.0));
            end += Time::from_hours(hours);
            Regime { end, share, median: [median(1.0 - share, sigma[0]), median(share, sigma[1])] }
        };
        Self {
            stretches: zone.stretches.iter().map(regime).collect(),
            sigma,
            whole_losses: zone.whole_losses,
            single_losses: zone.single_losses,
            between_jumps,
            kept_losses,
            extra_losses,
            losses_per_s: zone.interruptions() / zone.hours() / 3600.0,
            availability: zone.availability(),
        }
    }

    /// Preemptions a second, and the share of time with all nodes, up to a common factor.
    pub(super) fn rates(&self) -> (f64, f64) {
        let up = 1.0 - self.kept_losses * (1.0 - self.availability);
        let extra = self.extra_losses.map_or(0.0, |(mean_up, _)| up / mean_up.secs());
        (self.kept_losses * self.losses_per_s + extra, up)
    }

    /// The nodes that are left after a loss.
    fn left(&self, all: u32, stream: &mut Stream) -> u32 {
        let (kind, burst): (f64, f64) = (stream.random(), stream.random());
        match kind - self.whole_losses {
            ..0.0 => 0,
            rest if rest < self.single_losses => all - 1,
            _ => (all - 1) - (burst * f64::from(all - 1)) as u32,
        }
    }
}

pub(super) struct FittedSpells<'a> {
    fitted: &'a Fitted,
    clock: Stream,
    /// The luck of scaled risk, apart so that the recorded part is the same at any risk.
    scaling: Stream,
    jump: Time,
    stretch: usize,
    stretch_until: Time,
    up: bool,
    /// The recorded part's nodes, and until when.
    spell: (u32, Time),
    /// The nodes that the present or next extra loss leaves, its start and its end.
    extra: (u32, Time, Time),
}

impl<'a> FittedSpells<'a> {
    pub fn new(fitted: &'a Fitted, clock: Stream, scaling: Stream) -> Self {
        let zero = Time::ZERO;
        Self {
            fitted,
            clock,
            scaling,
            jump: zero,
            stretch: 0,
            stretch_until: zero,
            up: false,
            spell: (0, zero),
            extra: (0, zero, zero),
        }
    }

    /// The nodes from `now`, which is the end of the last answer, and until when.
    pub fn next(&mut self, now: Time, all: u32, stream: &mut Stream) -> (u32, Time) {
        if now >= self.spell.1 {
            self.spell = self.next_spell(now, all, stream);
        }
        let Some((mean_up, mean_down)) = self.fitted.extra_losses else { return self.spell };
        if now >= self.extra.2 {
            let down = mean_down.secs() / (mean_up.secs() + mean_down.secs());
            let under_way = now == Time::ZERO && self.scaling.random_bool(down);
            let [calm, length] = [mean_up, mean_down].map(|t| t.scaled(self.scaling.sample(Exp1)));
            let from = if under_way { now } else { now + calm };
            self.extra = (self.fitted.left(all, &mut self.scaling), from, from + length);
        }
        let (left, from, until) = self.extra;
        let (most, until) = if now < from { (all, from) } else { (left, until) };
        (self.spell.0.min(most), self.spell.1.min(until))
    }

    fn next_spell(&mut self, now: Time, all: u32, stream: &mut Stream) -> (u32, Time) {
        let (fitted, entering) = (self.fitted, now >= self.stretch_until);
        if entering {
            self.next_stretch(now);
        }
        let regime = &fitted.stretches[self.stretch];
        self.up = if entering { stream.random::<f64>() < regime.share } else { !self.up };
        let (median, sigma) =
            (regime.median[usize::from(self.up)], fitted.sigma[usize::from(self.up)]);
        // `exp2` works from a table, and is the faster of the two.
        let mut factor = libm::exp2(LOG2_E * sigma * stream.sample::<f64, _>(StandardNormal));
        if entering {
            // A random moment falls into a long spell more often, and anywhere in it.
            factor *= libm::exp(sigma * sigma) * stream.random::<f64>();
        }
        let steady = regime.share == 0.0 || regime.share == 1.0;
        let until = if steady { Time::NEVER } else { now + median.scaled(factor) };
        let nodes = if self.up { all } else { fitted.left(all, stream) };
        let spared = fitted.kept_losses < 1.0 && !self.scaling.random_bool(fitted.kept_losses);
        (if spared { all } else { nodes }, until.min(self.stretch_until))
    }

    fn next_stretch(&mut self, now: Time) {
        let stretches = &self.fitted.stretches;
        let position = if now >= self.jump {
            self.jump = now + self.fitted.between_jumps.scaled(self.clock.sample(Exp1));
            super::entry(None, stretches[stretches.len() - 1].end, &mut self.clock)
        } else if self.stretch + 1 < stretches.len() {
            stretches[self.stretch].end
        } else {
            Time::ZERO
        };
        self.stretch = stretches.partition_point(|stretch| stretch.end <= position);
        self.stretch_until = match stretches[..] {
            [_] => Time::NEVER,
            _ => (now + (stretches[self.stretch].end - position)).min(self.jump),
        };
    }
}
