//! The top of the page: the verdict, a card for each leading option, and the table of all.

use super::page::{Card, Cell, Figure, Page, Section, Table};
use super::{Choice, Clock};
use crate::report::text::{dollars, figure, percent};
use crate::study::{Answer, Forecast, Verdict};

const CARDS: usize = 4;
const WARNINGS: usize = 3;
/// A lead in fewer trials than this is no reason to choose.
const CLEAR_LEAD: f64 = 0.65;

/// What every page says of its results, whatever was asked.
pub fn frame(results: &[Forecast]) -> Page {
    let refusal = |r: &Forecast| Some(format!("{} cannot run: {}.", r.name, r.reason.as_ref()?));
    let mut warnings: Vec<_> = results.iter().filter_map(refusal).collect();
    if warnings.len() > WARNINGS {
        warnings = vec![format!("{} options cannot run. The table says why.", warnings.len())];
    }
    Page {
        subjects: crate::report::forecasts::heading(results).lines().map(String::from).collect(),
        assumptions: crate::report::forecasts::assumptions(results)
            .split("\n- ")
            .skip(1)
            .map(String::from)
            .collect(),
        warnings,
        ..Page::default()
    }
}

pub fn page(answer: &Answer, options: &[Choice]) -> Page {
    let verdict = answer.verdict.as_ref();
    let (headline, text) = match verdict {
        Some(verdict) => (winner(&answer.results, verdict), verdict.text.clone()),
        None => outlook(&options[0]),
    };
    let badges = |option: &Choice| {
        let leads =
            verdict.iter().flat_map(|v| [("lowest cost", v.cheapest), ("fastest", v.fastest)]);
        leads
            .filter(|(_, index)| *index == option.index)
            .map(|(badge, _)| badge)
            .collect::<Vec<_>>()
    };
    let shown: Vec<_> = options
        .iter()
        .filter(|o| options.len() <= CARDS || !badges(o).is_empty())
        .copied()
        .collect();
    let clock = Clock::for_options(&shown);
    let cards = shown.iter().map(|option| card(option, badges(option), clock)).collect();
    Page { headline, verdict: text, cards, ..frame(&answer.results) }
}

fn winner(results: &[Forecast], verdict: &Verdict) -> String {
    let (cheapest, fastest) = (&results[verdict.cheapest].name, &results[verdict.fastest].name);
    match (verdict.p_cheapest >= CLEAR_LEAD, verdict.p_fastest >= CLEAR_LEAD) {
        (true, true) if verdict.cheapest == verdict.fastest => {
            format!("{cheapest} costs least and finishes first")
        }
        (true, true) => format!("{cheapest} costs least, but {fastest} finishes first"),
        (true, false) => format!("{cheapest} costs least, and time is too close to call"),
        (false, true) => format!("{fastest} finishes first, and cost is too close to call"),
        (false, false) => "Too close to call, on both cost and time".into(),
    }
}

/// The headline and the verdict for an option on its own.
fn outlook(option @ Choice { run, .. }: &Choice) -> (String, String) {
    let (name, clock) = (option.name(), Clock::for_options(&[*option]));
    let (time, cost) = (&run.wall_clock_h, &run.cost_usd);
    let headline = match time.p50.zip(cost.p50) {
        Some((hours, usd)) => format!("Expect {} and {} on {name}", clock.say(hours), dollars(usd)),
        None => format!("This run is unlikely to finish on {name}"),
    };
    let verdict = match time.p95.zip(cost.p95) {
        Some((hours, usd)) => format!(
            "Half of the simulated runs do better than that, and half worse. To be 95% sure of \
             each, allow {} and {}.",
            clock.say(hours),
            dollars(usd)
        ),
        None => format!(
            "Only {} of the simulated runs finish within the time simulated, so no date or budget \
             is safe.",
            percent(run.p_finished)
        ),
    };
    (headline, verdict)
}

fn card(
    option @ Choice { result, run, .. }: &Choice,
    badges: Vec<&'static str>,
    clock: Clock,
) -> Card {
    let typical = |label, p50: Option<String>, p95: Option<String>| {
        let note = p95.map_or("no safe upper limit".into(), |p95| format!("95% sure: under {p95}"));
        Figure::new(label, p50.unwrap_or("unfinished".into()), note)
    };
    let (say, goal) = (|hours| clock.say(hours), &result.scenario.goal);
    let mut figures = vec![
        typical("Typical cost", run.cost_usd.p50.map(dollars), run.cost_usd.p95.map(dollars)),
        typical("Typical time", run.wall_clock_h.p50.map(say), run.wall_clock_h.p95.map(say)),
    ];
    figures.extend(run.p_in_budget.zip(goal.budget).map(|(chance, budget)| {
        Figure::new("Chance within budget", percent(chance), format!("of {}", dollars(budget)))
    }));
    figures.extend(run.p_on_time.zip(goal.deadline).map(|(chance, deadline)| {
        Figure::new("Chance on time", percent(chance), format!("within {}", say(deadline.hours())))
    }));
    figures.extend((run.p_finished < 1.0).then(|| {
        Figure::new("Chance of finishing", percent(run.p_finished), "within the time simulated")
    }));
    Card { name: option.name(), color: option.color, badges, figures }
}

pub fn options(results: &[Forecast]) -> Section {
    let row = |result: &Forecast| {
        let run = result.run.as_ref();
        let (time, cost) = (run.map(|run| &run.wall_clock_h), run.map(|run| &run.cost_usd));
        let interruptions = run.map(|run| run.preemptions.mean + run.failures.mean);
        vec![
            ("Option", Cell::text(&result.name)),
            ("Typical cost (USD)", Cell::dollars(cost.and_then(|cost| cost.p50))),
            ("95% sure cost (USD)", Cell::dollars(cost.and_then(|cost| cost.p95))),
            ("Typical hours", Cell::figure(time.and_then(|time| time.p50))),
            ("95% sure hours", Cell::figure(time.and_then(|time| time.p95))),
            ("Chance in budget", Cell::share(run.and_then(|run| run.p_in_budget))),
            ("Chance on time", Cell::share(run.and_then(|run| run.p_on_time))),
            ("Average interruptions", Cell::number(interruptions, |count| format!("{count:.1}"))),
            ("Seconds a step", Cell::number(result.step.as_ref().map(|step| step.time_s), figure)),
            ("Why it cannot run", result.reason.as_ref().map(Cell::text).unwrap_or_default()),
        ]
    };
    let guide = "“Typical” is the median: half of the simulated runs do better. “95% sure” is \
                 exceeded by 1 run in 20, so it is the figure to plan with.";
    Section::new("What are the figures?", guide)
        .table(Table::new("All options", results.iter().map(row)))
}
