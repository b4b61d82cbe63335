//! Which of some results wins, how surely, and how to say so.

mod caveats;

use serde::Serialize;

use self::caveats::{other_policies, shared_inputs, stacks, unequal_work, unfinished};
use super::measures::total_usd;
use super::words::{chance, dollars, duration, percent};
use super::{Forecast, RunSummary};
use crate::run::Trial;

/// The share of trials in which a candidate must finish, or meet a goal, to count as doing so.
pub(super) const RELIABLY: f64 = 0.95;
/// Mean times within this share of each other count as equal.
const SAME_TIME: f64 = 0.01;

/// Which candidate wins, and how surely. Candidates are named by their index among the results.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Verdict {
    /// The verdict in plain words.
    pub text: String,
    /// The one to take: the cheapest, with the worth of its time, of those that meet the goal.
    pub best: usize,
    /// The lowest mean cost. Candidates that often do not finish come last.
    pub cheapest: usize,
    /// The share of trials in which it finishes and no other is cheaper.
    pub p_cheapest: f64,
    /// The shortest mean time.
    pub fastest: usize,
    /// The share of trials in which it finishes and no other is done sooner.
    pub p_fastest: f64,
    /// Providers at which another candidate is the best.
    pub flips_at: Vec<String>,
}

/// A result with trials.
#[derive(Clone, Copy)]
pub(super) struct Rival<'a> {
    pub index: usize,
    pub result: &'a Forecast,
    pub run: &'a RunSummary,
}

impl<'a> Rival<'a> {
    /// Those that can run, the lowest mean first, but the unreliable last.
    pub fn ranked(results: &'a [Forecast], mean: impl Fn(&Self) -> f64) -> Vec<Self> {
        let rival = |(index, result): (usize, &'a Forecast)| {
            Some(Self { index, result, run: result.run.as_ref()? })
        };
        let mut rivals: Vec<_> = results.iter().enumerate().filter_map(rival).collect();
        let shortfall = |rival: &Self| (RELIABLY - rival.run.p_finished).max(0.0);
        rivals.sort_by(|a, b| {
            let by_cost = a.run.cost_usd.mean.total_cmp(&b.run.cost_usd.mean);
            shortfall(a).total_cmp(&shortfall(b)).then(mean(a).total_cmp(&mean(b))).then(by_cost)
        });
        rivals
    }

    pub fn name(&self) -> &'a str {
        &self.result.name
    }

    pub fn total_usd(&self, usd_per_day: f64) -> f64 {
        total_usd(self.run.cost_usd.mean, self.run.wall_clock_h.mean, usd_per_day)
    }

    pub fn finishes(&self) -> bool {
        self.run.p_finished >= RELIABLY
    }

    /// The chance of the part of the goal that it misses most often.
    fn p_goal(&self) -> Option<f64> {
        self.run.p_on_time.into_iter().chain(self.run.p_in_budget).reduce(f64::min)
    }
}

/// The lowest of some quantity, trial by trial.
struct Contest<'a> {
    ranked: Vec<Rival<'a>>,
    /// The share of trials in which no rival beats the first.
    unbeaten: f64,
    /// Of those in which either finishes, the share in which the second does not.
    ahead: f64,
    /// Whether the first two are equal in every trial.
    tied: bool,
}

impl<'a> Contest<'a> {
    fn new(results: &'a [Forecast], of: impl Fn(f64, f64) -> f64) -> Self {
        let ranked = Rival::ranked(results, |r| of(r.run.cost_usd.mean, r.run.wall_clock_h.mean));
        let value = |rival: &Rival, trial: usize| {
            let finished = rival.result.trials.get(trial).filter(|trial| trial.finished);
            finished.map_or(f64::INFINITY, |t: &Trial| of(t.cost_usd(), t.wall_clock().hours()))
        };
        // A candidate may have been given fewer trials. One that never finishes loses the rest too.
        let finishing = ranked.iter().filter(|rival| rival.run.p_finished > 0.0);
        let count = finishing.map(|rival| rival.result.trials.len()).min().unwrap_or(0);
        let (mut unbeaten, mut ahead, mut decided, mut tied) = (0, 0, 0, ranked.len() > 1);
        for trial in 0..count {
            let own = value(&ranked[0], trial);
            let mut others = ranked[1..].iter().map(|other| value(other, trial));
            let second = others.next().unwrap_or(f64::INFINITY);
            let leads = own.is_finite() && own <= second;
            ahead += usize::from(leads);
            decided += usize::from(own.min(second).is_finite());
            unbeaten += usize::from(leads && others.all(|other| own <= other));
            tied &= own == second;
        }
        let share = |trials: usize, of: usize| trials as f64 / of.max(1) as f64;
        Self { unbeaten: share(unbeaten, count), ahead: share(ahead, decided), tied, ranked }
    }

    /// `A is cheaper in 80% of trials, by 15% ($120) on average`, and its variants.
    fn on_money(&self, [lower, lowest]: [&str; 2], mean: impl Fn(&Rival) -> f64) -> String {
        let (first, second) = (&self.ranked[0], &self.ranked[1]);
        if self.tied {
            let pair =
                format!("{} and {} cost the same in every trial", first.name(), second.name());
            let lead = format!(", the least in {} of trials", chance(self.unbeaten));
            return pair + if self.ranked.len() > 2 { &lead } else { "" } + ".";
        }
        let (word, against) = match self.ranked.len() {
            2 => (lower, String::new()),
            _ => (lowest, format!(" against {}", second.name())),
        };
        let saved = mean(second) - mean(first);
        let margin = if second.finishes() {
            format!(
                ", by {} ({}) on average{against}",
                percent(saved / mean(second)),
                dollars(saved)
            )
        } else {
            String::new()
        };
        let doubt = if self.ahead < Verdict::CLEAR { "Too close to call: " } else { "" };
        format!("{doubt}{} is {word} in {} of trials{margin}.", first.name(), chance(self.unbeaten))
    }

    /// Who is done first, and what that costs where it is not the cheapest.
    fn on_time(&self, cheapest: &Rival) -> String {
        let (first, second) = (&self.ranked[0], &self.ranked[1]);
        let word = if self.ranked.len() > 2 { "fastest" } else { "faster" };
        let hours = |rival: &Rival| rival.run.wall_clock_h.mean;
        let often = match self.unbeaten {
            share if share < 0.5 => {
                format!("{word} on average, though in only {} of trials", chance(share))
            }
            share => format!("{word} in {} of trials", chance(share)),
        };
        let rival = if first.index == cheapest.index { second } else { cheapest };
        if rival.finishes() && hours(rival) < (1.0 + SAME_TIME) * hours(first) {
            format!("{} and {} take about equally long.", first.name(), rival.name())
        } else if first.index != cheapest.index {
            let extra = dollars((first.run.cost_usd.mean - cheapest.run.cost_usd.mean).max(0.0));
            let sooner = duration(hours(cheapest) - hours(first));
            format!("{} is {often}: {extra} more buys {sooner}.", first.name())
        } else if second.finishes() {
            let lead = duration(hours(second) - hours(first));
            format!("It is also {often}, by {lead} ({:.2}x).", hours(second) / hours(first))
        } else {
            format!("It is also {often}.")
        }
    }
}

impl Verdict {
    /// A winner that beats its nearest rival less often than this is not clear.
    pub const CLEAR: f64 = 0.65;

    /// None for a single result, and where no candidate ever finishes.
    pub(super) fn of(results: &[Forecast], usd_per_day: f64) -> Option<Self> {
        let cost = Contest::new(results, |usd, _| usd);
        let time = Contest::new(results, |_, hours| hours);
        let total = Contest::new(results, |usd, hours| total_usd(usd, hours, usd_per_day));
        let cheapest =
            cost.ranked.first().filter(|it| results.len() > 1 && it.run.p_finished > 0.0)?;
        let mut sentences = Vec::from_iter(shared_inputs(&cost.ranked));
        if cost.ranked.len() == 1 {
            sentences.push(format!("Only {} can run.", cheapest.name()));
        } else {
            if usd_per_day > 0.0 {
                let lead = total.on_money(["better", "best"], |rival| rival.total_usd(usd_per_day));
                sentences.push(format!("With a day worth {}: {lead}", dollars(usd_per_day)));
            }
            sentences.push(cost.on_money(["cheaper", "cheapest"], |rival| rival.total_usd(0.0)));
            sentences.push(time.on_time(cheapest));
        }
        let meets = |rival: &&Rival| rival.p_goal().is_none_or(|share| share >= RELIABLY);
        let (leader, reliable) = (&total.ranked[0], total.ranked.iter().find(meets));
        sentences.extend(on_goal(leader, reliable));
        sentences.extend(other_policies(leader));
        sentences.extend(unfinished(&cost.ranked));
        sentences.extend(unequal_work(&cost.ranked));
        sentences.extend(stacks(&cost.ranked));
        Some(Self {
            text: sentences.join(" "),
            best: reliable.unwrap_or(leader).index,
            cheapest: cheapest.index,
            p_cheapest: cost.unbeaten,
            fastest: time.ranked[0].index,
            p_fastest: time.unbeaten,
            flips_at: Vec::new(),
        })
    }
}

fn on_goal(leader: &Rival, reliable: Option<&Rival>) -> Option<String> {
    let goal = match (leader.run.p_on_time, leader.run.p_in_budget) {
        (Some(on_time), in_budget) if in_budget.is_none_or(|share| on_time <= share) => "on time",
        _ => "in budget",
    };
    let own = format!("{} is {goal} in {} of trials", leader.name(), chance(leader.p_goal()?));
    Some(match reliable {
        Some(other) if other.index == leader.index => format!("{own}."),
        Some(other) => format!(
            "But {own}: take {}, the best that meets the goal in {} or more.",
            other.name(),
            percent(RELIABLY)
        ),
        None => format!("But {own}, and none meets the goal in {}.", percent(RELIABLY)),
    })
}
