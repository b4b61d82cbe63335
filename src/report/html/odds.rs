//! How time and cost are distributed, and the chance of staying within each amount.

use super::chart::{Axis, Chart, Kind, Series, Unit};
use super::page::{Cell, Section, Table};
use super::{Choice, Clock};
use crate::run::Trial;
use crate::study::Sample;

const BINS: usize = 60;
const CURVE_POINTS: u32 = 100;
/// The worst outcomes are left off the histograms, which they would otherwise squeeze.
const TAIL: f64 = 0.02;
const CHANCES: [f64; 8] = [0.05, 0.25, 0.5, 0.75, 0.8, 0.9, 0.95, 0.99];

pub fn distributions(options: &[Choice], clock: Clock) -> Section {
    let guide = "The run was simulated many times, each with its own luck in interruptions, prices \
                 and speed. A tall, narrow shape is predictable. A long tail to the right is a risk \
                 of overrun; the worst 2% of runs may lie beyond the edge.";
    let share = || Axis::new("share of simulated runs", Unit::Share);
    let [time, cost] = [time_samples(options, clock), samples(options, Trial::cost_usd)]
        .map(|samples| histograms(options, &samples));
    Section::new("How much could time and cost vary?", guide).charts([
        time_chart("Time to finish", options, clock, share(), time),
        cost_chart("Total cost", options, share(), cost),
    ])
}

pub fn chances(options: &[Choice], clock: Clock) -> Section {
    let guide = "Pick a time or an amount along the bottom, and read off the chance of finishing \
                 within it. A curve further to the left is better.";
    let chance = || Axis::new("chance", Unit::Share);
    let (times, costs) = (time_samples(options, clock), samples(options, Trial::cost_usd));
    let ran = options.iter().zip(times.iter().zip(&costs)).filter(|(_, (time, _))| time.trials > 0);
    let rows = ran.flat_map(|(option, (time, cost))| {
        CHANCES.map(|chance| {
            vec![
                ("Option".into(), Cell::text(option.name())),
                ("Chance".into(), Cell::share(chance)),
                (format!("Done within ({})", clock.unit), Cell::figure(time.quantile(chance))),
                ("Costs at most (USD)".into(), Cell::dollars(cost.quantile(chance))),
            ]
        })
    });
    Section::new("When will it be done, and what should we budget?", guide)
        .charts([
            dated(
                time_chart(
                    "Chance of being done",
                    options,
                    clock,
                    chance(),
                    curves(options, &times),
                ),
                options,
                clock,
            ),
            cost_chart(
                "Chance that a budget is enough",
                options,
                chance(),
                curves(options, &costs),
            ),
        ])
        .table(Table::new("Time and cost at each level of confidence", rows).folded())
}

fn time_chart(
    title: &str,
    options: &[Choice],
    clock: Clock,
    y: Axis,
    series: Vec<Series>,
) -> Chart {
    let deadlines = options.iter().filter_map(|option| option.result.scenario.goal.time_left());
    Chart::new(title, Axis::new(clock.unit, Unit::Plain), y, series)
        .marked("deadline", deadlines.map(|deadline| clock.read(deadline.hours())))
}

/// Puts a chart of times on the calendar, where all options begin at the same stated moment.
fn dated(mut chart: Chart, options: &[Choice], clock: Clock) -> Chart {
    let begins = |option: &Choice| {
        let goal = &option.result.scenario.goal;
        let day = goal.start_date().ok()??.duration_since(jiff::civil::date(1970, 1, 1));
        Some(day.as_hours() as f64 + goal.elapsed.unwrap_or_default().hours())
    };
    let shared = begins(&options[0]).filter(|&at| options.iter().all(|o| begins(o) == Some(at)));
    let Some(start) = shared else { return chart };
    let places = chart.series.iter_mut().flat_map(|series| &mut series.x);
    for x in places.chain(chart.marks.iter_mut().map(|mark| &mut mark.x)) {
        *x = (start + *x * clock.hours) * 3.6e6;
    }
    Chart { x: Axis::new("date", Unit::Date), ..chart }
}

fn cost_chart(title: &str, options: &[Choice], y: Axis, series: Vec<Series>) -> Chart {
    Chart::new(title, Axis::new("US dollars", Unit::Dollars), y, series).marked(
        "budget",
        options.iter().filter_map(|option| option.result.scenario.goal.money_left()),
    )
}

fn samples(options: &[Choice], of: impl Fn(&Trial) -> f64) -> Vec<Sample> {
    let sample = |trials: &[Trial]| Sample::new(trials.iter().map(|t| (of(t), t.finished)));
    options.iter().map(|option| sample(&option.result.trials)).collect()
}

fn time_samples(options: &[Choice], clock: Clock) -> Vec<Sample> {
    samples(options, |trial| clock.read(trial.wall_clock().hours()))
}

/// On shared bins, so that heights compare.
fn histograms(options: &[Choice], samples: &[Sample]) -> Vec<Series> {
    let top = |sample: &Sample| sample.quantile(1.0 - TAIL).or(sample.finished.last().copied());
    let low = samples.iter().filter_map(|s| s.quantile(TAIL / 10.0)).fold(f64::INFINITY, f64::min);
    let high = samples.iter().filter_map(top).fold(0.0, f64::max);
    // The margin also gives a certain outcome a scale to stand on.
    let margin = 0.02 * (high - low).max(0.1 * high).max(1e-6);
    let (low, width) = ((low - margin).max(0.0), (high - low + 2.0 * margin) / BINS as f64);
    let histogram = |(option, sample): (&Choice, &Sample)| {
        let below = |bin: usize| sample.finished.partition_point(|x| *x < low + bin as f64 * width);
        let share = |bin: usize| (below(bin + 1) - below(bin)) as f64 / sample.trials as f64;
        let first = (0..BINS).find(|&bin| share(bin) > 0.0)?.saturating_sub(1);
        let last = (0..BINS).rfind(|&bin| share(bin) > 0.0)? + 1;
        let bins = (first..=last).map(|bin| (low + (bin as f64 + 0.5) * width, share(bin)));
        Some(Series::new(Kind::Histogram, option.name(), option.color, bins))
    };
    options.iter().zip(samples).filter_map(histogram).collect()
}

/// A curve ends at the share of trials that finish.
fn curves(options: &[Choice], samples: &[Sample]) -> Vec<Series> {
    let curve = |(option, sample): (&Choice, &Sample)| {
        let chances = (1..CURVE_POINTS).map(|point| f64::from(point) / f64::from(CURVE_POINTS));
        let points = chances.filter_map(|chance| Some((sample.quantile(chance)?, chance)));
        Series::new(Kind::Curve, option.name(), option.color, points)
    };
    options.iter().zip(samples).map(curve).collect()
}
