//! The top of the page: the verdict, a card for each leading option, and the table of all.

use super::page::{Card, Cell, Figure, Page, Section, Table};
use super::{Choice, Clock, chart, name_of, sources};
use crate::catalog::short_name;
use crate::market::Tier;
use crate::report::forecasts;
use crate::study::words::{chance, dollars, percent};
use crate::study::{Answer, Forecast, RunSummary, Verdict};

const CARDS: usize = 4;
const WARNINGS: usize = 3;

/// What every page says of its results, whatever was asked. `featured` are those whose assumptions it lists.
pub fn frame(results: &[Forecast], featured: &[&Forecast]) -> Page {
    let refusal =
        |r: &Forecast| Some(format!("{} cannot run: {}.", name_of(r), r.reason.as_ref()?));
    let mut warnings: Vec<_> = results.iter().filter_map(refusal).collect();
    if warnings.len() > WARNINGS {
        warnings = vec![format!("{} options cannot run. The table says why.", warnings.len())];
    }
    let mut subjects = forecasts::jobs(results);
    if subjects.len() > 1 {
        subjects = vec![format!("{} different jobs", subjects.len())];
    }
    let mut guide = "A forecast is only as good as its assumptions.".to_owned();
    if featured.iter().any(|result| result.terms.is_some()) {
        guide += " Prices are those of the dates given, so confirm them before you commit.";
    }
    if featured.len() < results.iter().filter(|result| result.feasible).count() {
        guide += " These are for the leading options; --format csv has those of each.";
    }
    let named = |result: &&Forecast| Forecast {
        name: name_of(result),
        feasible: result.feasible,
        step: result.step.clone(),
        run: result.run.clone(),
        assumptions: result.assumptions.clone(),
        ..Forecast::default()
    };
    let assumptions = forecasts::assumption_lines(&featured.iter().map(named).collect::<Vec<_>>());
    let basis = Section::new("What does this rest on?", guide)
        .notes(assumptions)
        .table(sources::table(featured));
    Page { subjects, warnings, glossary: glossary(featured), basis, ..Page::default() }
}

fn glossary(featured: &[&Forecast]) -> String {
    let Some(first) = featured.iter().find(|result| result.run.is_some()) else {
        return String::new();
    };
    let is_spot = |result: &&Forecast| result.scenario.market.tier == Some(Tier::Spot);
    let goal = &first.scenario.goal;
    let sentences = [
        (
            true,
            "A trial is one simulated run. “Typical” is the median: half of the trials do better. \
                “95% sure” is exceeded by 1 trial in 20, so it is the figure to plan with.",
        ),
        (
            featured.iter().any(is_spot),
            "Spot machines are cheaper, but the provider can take them back at any time.",
        ),
        (
            goal.elapsed.is_some() || goal.spent_usd.is_some(),
            "Times and costs are for the rest of the run.",
        ),
    ];
    sentences.iter().filter(|(applies, _)| *applies).map(|it| it.1).collect::<Vec<_>>().join(" ")
}

/// Such as `coreweave spot`.
fn seller(result: &Forecast) -> Option<String> {
    let market = &result.scenario.market;
    Some(format!("{} {}", short_name(market.provider.as_ref()?), market.tier?))
}

pub fn page<'a>(answer: &Answer, options: &[Choice<'a>], drawn: &[Choice<'a>]) -> Page {
    let verdict = answer.verdict.as_ref().filter(|_| options.len() > 1);
    let (headline, text) = match verdict {
        Some(verdict) => (winner(&answer.results, verdict), verdict.text.clone()),
        None => outlook(&options[0]),
    };
    let badges = |option: &Choice| {
        let leads = verdict.iter().flat_map(|it| {
            [
                ("recommended", it.best, it.best != it.cheapest),
                ("lowest cost", it.cheapest, it.p_cheapest >= Verdict::CLEAR || options.len() > 2),
                ("fastest", it.fastest, it.p_fastest >= Verdict::CLEAR || options.len() > 2),
            ]
        });
        let own = leads.filter(|&(_, index, holds)| holds && index == option.index);
        own.map(|(badge, ..)| badge).collect::<Vec<_>>()
    };
    let colored = |option: &Choice<'a>| {
        let same = drawn.iter().find(|it| it.index == option.index);
        same.copied().unwrap_or(Choice { color: chart::FAINT, ..*option })
    };
    let shown =
        options.iter().filter(|option| options.len() <= CARDS || !badges(option).is_empty());
    let shown: Vec<_> = shown.map(colored).collect();
    let clock = Clock::for_options(drawn);
    let cards = shown.iter().map(|option| card(option, badges(option), clock)).collect();
    let mut page = Page {
        headline,
        verdict: text,
        cards,
        ..frame(&answer.results, &drawn.iter().map(|it| it.result).collect::<Vec<_>>())
    };
    if drawn.len() < options.len() {
        page.verdict +=
            &format!(" The charts show {} of the options, and the table all.", drawn.len());
    }
    page
}

fn winner(results: &[Forecast], verdict: &Verdict) -> String {
    let [best, cheapest, fastest] =
        [verdict.best, verdict.cheapest, verdict.fastest].map(|index| &results[index].name);
    // Among equals nobody beats the leader in any trial, yet it has won nothing.
    let leads = |leader: usize, share: f64, of: fn(&RunSummary) -> f64| {
        let mean = |result: &Forecast| result.run.as_ref().map(of);
        let equals = results.iter().filter(|result| mean(result) == mean(&results[leader]));
        share >= Verdict::CLEAR && equals.count() < results.iter().filter_map(mean).count()
    };
    let on_cost = leads(verdict.cheapest, verdict.p_cheapest, |run| run.cost_usd.mean);
    let on_time = leads(verdict.fastest, verdict.p_fastest, |run| run.wall_clock_h.mean);
    match (on_cost, on_time) {
        _ if verdict.best != verdict.cheapest => {
            format!("Take {best}, though {cheapest} costs less")
        }
        (true, true) if verdict.cheapest == verdict.fastest => {
            format!("{cheapest} costs least and finishes first")
        }
        (true, true) => format!("{cheapest} costs least, but {fastest} finishes first"),
        (true, false) => format!("{cheapest} costs least; no option is clearly fastest"),
        (false, true) => format!("{fastest} finishes first; no option is clearly cheapest"),
        (false, false) => "No option is clearly cheapest or fastest".into(),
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

pub fn card(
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
    figures.extend(run.p_in_budget.zip(goal.money_left()).map(|(share, budget)| {
        Figure::new("Chance within budget", chance(share), format!("of {}", dollars(budget)))
    }));
    figures.extend(run.p_on_time.zip(goal.time_left()).map(|(share, deadline)| {
        Figure::new("Chance on time", chance(share), format!("within {}", say(deadline.hours())))
    }));
    figures.extend(run.finish_dates.as_ref().map(|dates| {
        let day = |date: jiff::civil::Date| date.strftime("%-d %b %Y").to_string();
        let note =
            dates.p95.map_or("no safe date".into(), |p95| format!("95% sure: by {}", day(p95)));
        Figure::new("Typical finish", dates.p50.map_or("unfinished".into(), day), note)
    }));
    figures.extend(
        run.p_overrun
            .map(|share| Figure::new("Chance of overrun", chance(share), "of the reservation")),
    );
    figures.extend((run.p_finished < 1.0).then(|| {
        Figure::new("Chance of finishing", percent(run.p_finished), "within the time simulated")
    }));
    let rate =
        result.terms.as_ref().map(|terms| format!("{} an hour", dollars(terms.usd_per_hour)));
    Card {
        terms: seller(result).into_iter().chain(rate).collect::<Vec<_>>().join(", "),
        name: option.name(),
        color: option.color,
        badges,
        figures,
        scenario: result.scenario.to_tree(),
    }
}

pub fn options(results: &[Forecast]) -> Section {
    let row = |result: &Forecast| {
        let run = result.run.as_ref();
        let (time, cost) = (run.map(|run| &run.wall_clock_h), run.map(|run| &run.cost_usd));
        let interruptions = run.map(|run| run.preemptions.mean + run.failures.mean);
        vec![
            ("Option", Cell::text(name_of(result))),
            ("Rented from", seller(result).map(Cell::text).unwrap_or_default()),
            ("Typical cost (USD)", Cell::dollars(cost.and_then(|cost| cost.p50))),
            ("95% sure cost (USD)", Cell::dollars(cost.and_then(|cost| cost.p95))),
            ("Typical hours", Cell::figure(time.and_then(|time| time.p50))),
            ("95% sure hours", Cell::figure(time.and_then(|time| time.p95))),
            ("Chance in budget", Cell::chance(run.and_then(|run| run.p_in_budget))),
            ("Chance on time", Cell::chance(run.and_then(|run| run.p_on_time))),
            ("Average interruptions", Cell::number(interruptions, |count| format!("{count:.1}"))),
            ("Seconds a step", Cell::figure(result.step.as_ref().map(|step| step.time_s))),
            ("Scaling efficiency", Cell::share(result.scaling_efficiency)),
            ("A billion tokens (USD)", Cell::dollars(result.usd_per_billion_tokens)),
            ("Why it cannot run", result.reason.as_ref().map(Cell::text).unwrap_or_default()),
        ]
    };
    let guide = "Every option side by side. The download holds the unrounded figures.";
    Section::new("What are the figures?", guide)
        .table(Table::new("All options", results.iter().map(row)))
}
