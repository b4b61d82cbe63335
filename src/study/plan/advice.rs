//! A plan in plain words.

use super::goal::{Aim, Goal};
use super::outcome::Shown;
use crate::market::Status;
use crate::scenario::Policy;
use crate::study::Forecast;
use crate::study::measures::tokens;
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
        (first.forecast.terms.as_ref().and_then(|terms| terms.status)
            == Some(Status::SingleListing))
        .then(|| "It is a single marketplace listing, which may be gone.".into()),
        first.spot.then(|| without_spot(shown)),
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
        "Expect {} and {}; {} of runs take at most {} and {}.{}",
        dollars(estimate.mean_usd),
        duration(run.wall_clock_h.mean),
        percent(goal.confidence),
        dollars(estimate.sure_usd),
        duration(estimate.sure_hours),
        if chances.is_empty() { chances } else { format!(" It is {chances} of fresh trials.") }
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

fn without_spot(shown: &[Shown]) -> String {
    let steady = shown.iter().find(|option| option.meets_goal && !option.spot).map(|option| {
        let (name, cost) = (&option.forecast.name, dollars(option.estimate.mean_usd));
        format!("; without spot, take {name} for {cost}")
    });
    format!("This rests on the spot capacity assumed below{}.", steady.unwrap_or_default())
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
    let mut ways = vec![
        more.join(" and "),
        format!("about {} less work", percent(1.0 - 1.0 / nearest.strain)),
    ];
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
