//! The page of a sweep: how time and cost change over the grid, and their frontier.

use std::collections::HashMap;

use serde_json::Value;

use super::chart::{self, Axis, Chart, Kind, Series, Unit};
use super::page::{Page, Section};
use super::{Choice, Clock, OPTIONS_DRAWN, summary};
use crate::catalog::short_name;
use crate::report::text::dollars;
use crate::study::Forecast;

/// A longer series is thinned evenly, so that the page stays light. The table has every point.
const POINTS_DRAWN: usize = 1000;
const SIZE: &str = "cluster.gpus";
const CLUSTER: &str = "cluster";

/// An option with its typical hours and dollars.
type Typical<'a> = (Choice<'a>, f64, f64);

pub fn page(keys: &[String], results: &[Forecast], options: &[Choice]) -> Page {
    let typical = |option: &Choice<'_>| option.run.wall_clock_h.p50.zip(option.run.cost_usd.p50);
    let mut ranked: Vec<Typical> = (options.iter())
        .filter_map(|option| typical(option).map(|(hours, usd)| (*option, hours, usd)))
        .collect();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.2.total_cmp(&b.2)));
    let mut frontier = ranked.clone();
    frontier.dedup_by(|slower, kept| slower.2 >= kept.2);

    let mut featured: Vec<_> =
        frontier.last().into_iter().chain(frontier.first()).map(|it| it.0.result).collect();
    featured.dedup_by_key(|result| result.scenario_id);
    let page = summary::frame(results, &featured);
    let (Some(fastest), Some(cheapest)) = (frontier.first(), frontier.last()) else {
        let headline = "None of these scenarios can run and finish".into();
        return Page { headline, sections: vec![summary::options(results)], ..page };
    };
    let clock = Clock::for_hours(ranked[ranked.len() / 2].1);
    let card = |(option, ..): &Typical, color, badges| {
        summary::card(&Choice { color: chart::color(color), ..*option }, badges, clock)
    };
    let count = results.len();
    let (cards, verdict) = if frontier.len() == 1 {
        let verdict =
            format!("Of the {count} scenarios, one is both the cheapest and the fastest.");
        (vec![card(cheapest, 0, vec!["lowest cost", "fastest"])], verdict)
    } else {
        let (sooner, more) = (clock.say(cheapest.1 - fastest.1), dollars(fastest.2 - cheapest.2));
        let verdict = format!(
            "Of the {count} scenarios, the fastest typically finishes {sooner} sooner than the \
             cheapest, and costs {more} more."
        );
        (vec![card(cheapest, 0, vec!["lowest cost"]), card(fastest, 1, vec!["fastest"])], verdict)
    };
    let (least, soonest) = (dollars(cheapest.2), clock.say(fastest.1));
    let headline = format!("The cheapest costs {least}, and the fastest takes {soonest}");
    let sections = (trends(keys, options, clock).into_iter())
        .chain([trade_offs(&ranked, &frontier, clock), summary::options(results)]);
    Page { headline, verdict, cards, sections: sections.collect(), ..page }
}

/// A point's cluster, and the other values that set it apart.
pub fn label(result: &Forecast) -> String {
    // The usual name states the cluster. A user's own does not, and a point that clashes has none.
    let named_by_cluster = result.scenario.name.is_none() && !result.name.is_empty();
    let is_cluster = |key: &str| [SIZE, CLUSTER, "cluster.topology"].contains(&key);
    let has_own_keys = |value: &Value| value.as_str().is_some_and(|text| text.contains('='));
    let others = (result.varied.iter())
        .filter(|(key, value)| !(named_by_cluster && is_cluster(key)) || has_own_keys(value));
    let words =
        [result.name.clone()].into_iter().chain(others.map(|(key, value)| setting(key, value)));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(", ")
}

/// A name speaks for itself, and a quantity needs its key.
fn setting(key: &str, value: &Value) -> String {
    let shown = plain(value);
    match value.is_string() && shown.starts_with(char::is_alphabetic) {
        true => shown,
        false => format!("{} {shown}", key.rsplit('.').next().unwrap_or(key)),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| short_name(text).into())
}

/// Against the cluster's size where that varies, and otherwise against the key with most values.
fn trends(keys: &[String], options: &[Choice], clock: Clock) -> Option<Section> {
    let by_size = options.iter().any(|option| option.result.gpus != options[0].result.gpus);
    let values = |key: &str| groups(options, |result| result.varied.get(key).map(plain));
    let key = if by_size { SIZE } else { keys.iter().max_by_key(|key| values(key).len())? };
    let number = |result: &Forecast| match by_size {
        true => Some(f64::from(result.gpus)),
        false => result.varied.get(key)?.as_f64(),
    };
    let words = key.replace(['.', '_'], " ");
    let mut x = Axis::new(if by_size { "GPUs" } else { &words }, Unit::Plain);
    let mut places = HashMap::new();
    if by_size {
        x = x.logarithmic();
        let sizes = groups(options, |result| Some(result.gpus.to_string()));
        x.ticks =
            sizes.into_iter().map(|(name, same)| (same[0].result.gpus.into(), name)).collect();
    } else if options.iter().any(|option| number(option.result).is_none()) {
        for (place, (name, same)) in values(key).into_iter().enumerate() {
            places.extend(same.iter().map(|option| (option.index, place as f64)));
            x.ticks.push((place as f64, name));
        }
    }
    x.ticks = thinned(&x.ticks, OPTIONS_DRAWN).cloned().collect();
    let place = |option: &Choice| places.get(&option.index).copied().or(number(option.result));

    let lines = groups(options, |result| {
        let setting = |(name, value): (&String, &Value)| match name.as_str() {
            CLUSTER if by_size => Some(plain(value).split_once(['x', 'X', '×'])?.1.to_owned()),
            name => (name != key).then(|| setting(name, value)),
        };
        let words: Vec<_> = result.varied.iter().filter_map(setting).collect();
        Some(if words.is_empty() { result.gpu.clone() } else { words.join(", ") })
    });
    let chart = |title: &str, y: Axis, of: &dyn Fn(&Choice) -> Option<f64>| {
        let line = |(index, (name, members)): (usize, &(String, Vec<Choice>))| {
            let mut points: Vec<_> = members.iter().filter_map(|o| place(o).zip(of(o))).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let points = thinned(&points, POINTS_DRAWN).copied();
            Series::new(Kind::Line, name, chart::color(index), points)
        };
        Chart::new(
            title,
            x.clone(),
            y,
            thinned(&lines, OPTIONS_DRAWN).enumerate().map(line).collect(),
        )
    };
    let time = Axis { logarithmic: by_size, ..Axis::new(clock.unit, Unit::Plain) };
    let money = || Axis::new("US dollars", Unit::Dollars);
    let mut charts = vec![
        chart("Typical time", time, &|o| Some(clock.read(o.run.wall_clock_h.p50?))),
        chart("Typical cost", money(), &|o| o.run.cost_usd.p50),
    ];
    let mut guide = "Each point is one scenario.".to_owned();
    if by_size {
        let share = Axis::new("speed of each GPU", Unit::Share);
        charts.push(chart("Scaling efficiency", share, &|o| o.result.scaling_efficiency));
        charts
            .push(chart("Cost of a billion tokens", money(), &|o| o.result.usd_per_billion_tokens));
        guide += " More GPUs finish sooner, but each does less: 100% efficiency is a GPU's speed \
                  in the smallest cluster.";
    }
    if lines.len() > OPTIONS_DRAWN {
        guide += &format!(" Only some of the {} lines are drawn; the table has all.", lines.len());
    }
    let cause = if by_size { "the size of the cluster" } else { &words };
    Some(Section::new(format!("How do time and cost change with {cause}?"), guide).charts(charts))
}

fn trade_offs(all: &[Typical], frontier: &[Typical], clock: Clock) -> Section {
    let series = |kind, name, color, members: &[Typical]| {
        let members = thinned(members, POINTS_DRAWN);
        Series::new(kind, name, color, members.clone().map(|it| (clock.read(it.1), it.2)))
            .labelled(members.map(|(option, ..)| option.name()))
    };
    let series = vec![
        series(Kind::Points, "other scenarios", chart::FAINT, all),
        series(Kind::Line, "best trade-offs", chart::color(0), frontier),
    ];
    let x = Axis::new(format!("typical {} to finish", clock.unit), Unit::Plain).logarithmic();
    let chart =
        Chart::new("Time against cost", x, Axis::new("typical cost", Unit::Dollars), series);
    let guide = "Lower and further left is better. On the line, no other scenario is both sooner and \
                 cheaper. Point at a dot for its name.";
    Section::new("What would finishing sooner cost?", guide).charts([chart.wide()])
}

/// The options that share each name, in the order of first appearance.
fn groups<'a>(
    options: &[Choice<'a>],
    name: impl Fn(&Forecast) -> Option<String>,
) -> Vec<(String, Vec<Choice<'a>>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (name, option) in options.iter().filter_map(|option| Some((name(option.result)?, *option)))
    {
        let place = *places.entry(name.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((name, Vec::new()));
        }
        groups[place].1.push(option);
    }
    groups
}

fn thinned<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> + Clone {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}
