//! A plan in plain words.

use super::goal::{Aim, Goal};
use super::outcome::Shown;
use crate::market::{Status, Tier};
use crate::run::Bucket;
use crate::scenario::Policy;
use crate::study::Forecast;
use crate::study::measures::{WELL_BELOW, tokens};
use crate::study::words::{chance, dollars, duration, percent};
use crate::units::Count;

pub(super) fn of(goal: &Goal, shown: &[Shown]) -> String {
    let first = &shown[0];
    if !first.meets_goal {
        return nearest_miss(goal, shown);
    }
    let best = match goal.aim {
        Aim::Fastest => "fastest".into(),
        Aim::Cheapest(usd_per_day) if usd_per_day > 0.0 => {
            format!("best, with a day worth {},", dollars(usd_per_day))
        }
        _ => "cheapest".into(),
    };
    let sentences = [
        Some(format!("Take {}, the {best} way{}.", first.forecast.name, demand(goal, " to be "))),
        Some(promise(goal, first)),
        reservation(&first.forecast),
        policy(&first.forecast),
        doubtful_offer(&first.forecast).map(|doubt| format!("It is {doubt}, so check it first.")),
        (!first.is_plain).then(|| plainer(shown)),
        thriftier(goal, shown),
        small_batch(&first.forecast),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// `lead`, then `done in 10 days with 95% confidence`; nothing without a deadline or a budget.
fn demand(goal: &Goal, lead: &str) -> String {
    let time = goal
        .hours
        .map(|hours| format!(" in {}", duration(hours).replace(".00 ", " ").replace(".0 ", " ")));
    let money = goal.usd.map(|usd| format!(" within {}", dollars(usd)));
    match time.into_iter().chain(money).collect::<String>() {
        limits if limits.is_empty() => limits,
        limits => format!("{lead}done{limits} with {} confidence", percent(goal.confidence)),
    }
}

fn promise(goal: &Goal, option: &Shown) -> String {
    let (estimate, Some(run)) = (option.estimate, &option.forecast.run) else {
        return String::new();
    };
    let chances = [("on time", run.p_on_time), ("in budget", run.p_in_budget)];
    let chances = chances.map(|(what, share)| Some(format!("{what} in {}", chance(share?))));
    let chances = chances.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    format!(
        "On average it takes {} and {}; {} of runs take at most {} and {}.{}",
        dollars(estimate.mean_usd),
        duration(run.wall_clock_h.mean),
        percent(goal.confidence),
        dollars(estimate.sure_usd),
        duration(estimate.sure_hours),
        if chances.is_empty() { chances } else { format!(" It is {chances} of trials.") }
    )
}

fn reservation(result: &Forecast) -> Option<String> {
    let (term, overrun) = (result.terms.as_ref()?.term_h?, result.run.as_ref()?.p_overrun?);
    Some(format!(
        "Reserve {}; the run overruns that in {} of trials.",
        duration(term),
        chance(overrun)
    ))
}

fn policy(result: &Forecast) -> Option<String> {
    let action = match result.scenario.recovery.policy? {
        Policy::Wait => return None,
        Policy::Failover => "move to another zone when it loses its nodes",
        Policy::Fallback => "move to on-demand when spot keeps failing it",
        Policy::Deadline => "move to on-demand as soon as the deadline needs that",
        Policy::Elastic => "go on with fewer nodes when it loses some",
    };
    Some(format!("The job must {action}."))
}

/// Why an offer may not be there at its price.
fn doubtful_offer(result: &Forecast) -> Option<&'static str> {
    let terms = result.terms.as_ref()?;
    match (terms.status?, terms.priced.as_deref()) {
        (Status::SingleListing, _) => Some("a single marketplace listing that may be gone"),
        (_, Some("undated")) => Some("an offer with an undated price"),
        _ => None,
    }
}

/// `8xH100 vast on-demand for $14.47`, with any doubt about the offer.
fn alternative(option: &Shown) -> String {
    let doubt = doubtful_offer(&option.forecast).map(|doubt| format!(" ({doubt})"));
    let (name, cost) = (&option.forecast.name, dollars(option.estimate.mean_usd));
    format!("{name} for {cost}{}", doubt.unwrap_or_default())
}

fn plainer(shown: &[Shown]) -> String {
    let (rests_on, without) = match shown[0].forecast.scenario.market.tier {
        Some(Tier::Owned) => ("owning the GPUs and keeping them busy", "to rent instead"),
        _ => ("the spot capacity assumed below", "without spot"),
    };
    let plain = shown.iter().find(|option| option.meets_goal && option.is_plain);
    let plain = plain.map(|option| format!("; {without}, take {}", alternative(option)));
    format!("This rests on {rests_on}{}.", plain.unwrap_or_default())
}

/// The fastest plan may spend most of a budget on a few minutes.
fn thriftier(goal: &Goal, shown: &[Shown]) -> Option<String> {
    let cost = |option: &Shown| option.estimate.mean_usd;
    let meeting = shown.iter().filter(|option| option.meets_goal);
    let cheapest = meeting.min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
    (goal.aim == Aim::Fastest && cost(cheapest) < WELL_BELOW * cost(&shown[0])).then(|| {
        format!(
            "If you can wait {}, take {}; --deadline finds the cheapest way.",
            duration(cheapest.estimate.sure_hours),
            alternative(cheapest)
        )
    })
}

/// With more GPUs than sequences in a step, each sequence is split, which wastes time.
fn small_batch(result: &Forecast) -> Option<String> {
    let (gpus, batch) = (result.scenario.cluster.gpus?, result.scenario.workload.global_batch?);
    (gpus > batch && result.scenario.step.time.is_none()).then(|| {
        format!(
            "The batch of {batch} is small for so many GPUs; if yours can be larger, set \
             --global-batch."
        )
    })
}

/// The cut that brings an option within the goal, if one does. Starting takes as long for any work.
fn less_work(goal: &Goal, option: &Shown) -> Option<String> {
    let (run, estimate) = (option.forecast.run.as_ref()?, option.estimate);
    let cut = |needed: f64, limit: Option<f64>, fixed: f64| {
        limit.map_or(0.0, |limit| (needed - limit) / (needed - fixed).max(f64::MIN_POSITIVE))
    };
    let of_time = cut(estimate.safe_hours, goal.hours, run.mean_hours[Bucket::Starting]);
    let share = of_time.max(cut(estimate.safe_usd, goal.usd, run.mean_usd[Bucket::Starting]));
    (share > 0.0 && share < 0.99).then(|| format!("about {} less work", percent(share)))
}

fn nearest_miss(goal: &Goal, shown: &[Shown]) -> String {
    let (nearest, name) = (shown[0].estimate, &shown[0].forecast.name);
    let lead = format!("No option is{}.", demand(goal, " "));
    if !nearest.strain.is_finite() {
        return format!("Too few trials of any option finish, even of {name}; raise goal.horizon.");
    }
    // The margin of the confirming trials is in the strain, so these amounts would pass.
    let needs = [
        goal.hours
            .map(|limit| (nearest.safe_hours, limit, "a deadline", duration as fn(f64) -> String)),
        goal.usd.map(|limit| (nearest.safe_usd, limit, "a budget", dollars as _)),
    ];
    let short = needs.into_iter().flatten().filter(|(needed, limit, ..)| needed > limit);
    let more: Vec<_> =
        short.map(|(needed, _, what, show)| format!("{what} of {}", show(needed))).collect();
    let mut ways = vec![more.join(" and ")];
    ways.extend(less_work(goal, &shown[0]));
    ways.retain(|way| !way.is_empty());
    if nearest.share > 0.55 {
        ways.push(format!(
            "a confidence of {}",
            percent(((nearest.share - 0.01) * 100.0).floor() / 100.0)
        ));
    }
    let mut text = format!("{lead} The nearest is {name}, which needs {}.", ways.join(", or "));
    if let (Some(hours), Some(usd)) = (goal.hours, goal.usd) {
        let estimates = || shown.iter().map(|option| option.estimate);
        let in_time = estimates().filter(|it| it.safe_hours <= hours).map(|it| it.safe_usd);
        let in_budget = estimates().filter(|it| it.safe_usd <= usd).map(|it| it.safe_hours);
        if let Some(least) = in_time.reduce(f64::min) {
            text += &format!(" Keeping the deadline takes a budget of {}.", dollars(least));
        }
        if let Some(least) = in_budget.reduce(f64::min) {
            text += &format!(" Keeping the budget takes {}.", duration(least));
        }
    }
    text
}

pub(super) fn nothing_runs(refused: &Forecast) -> String {
    let reason = refused.reason.as_deref().unwrap_or_default();
    format!("No option can run. The last one tried is {}: {reason}.", refused.name)
}

/// What a budget buys, to go before the advice.
pub(super) fn purchase(result: &Forecast, steps: u64, open_ended: bool) -> String {
    let samples = steps * u64::from(result.scenario.workload.global_batch.unwrap_or(1));
    let amount = tokens(result, steps).map_or(format!("{} samples", Count(samples)), |tokens| {
        format!("{} tokens", Count(tokens as u64))
    });
    let limit = if open_ended { " in a year at most; --deadline changes that" } else { "" };
    format!("The budget buys {amount}{limit}. ")
}
