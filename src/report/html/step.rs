//! The page of one step: its time, its memory and its timeline.

use super::chart::{self, Axis, Chart, Part, Unit};
use super::page::{Card, Cell, Figure, Page, Section, Table};
use super::{OPTIONS_DRAWN, summary, timeline};
use crate::report::text::{figure, percent};
use crate::study::{Forecast, StepSummary};

type Timed<'a> = (&'a Forecast, &'a StepSummary);

pub fn page(results: &[Forecast]) -> Page {
    let timed: Vec<Timed> = results.iter().filter_map(|r| Some((r, r.step.as_ref()?))).collect();
    let drawn = &timed[..timed.len().min(OPTIONS_DRAWN)];
    let fitting = timed.iter().filter(|(result, _)| result.feasible);
    let (headline, verdict) = match fitting.min_by(|a, b| a.1.time_s.total_cmp(&b.1.time_s)) {
        Some(fastest) => verdict(*fastest, timed.len() > 1),
        None => ("This cannot run as it is set up".into(), String::new()),
    };
    Page {
        headline,
        verdict,
        cards: drawn.iter().enumerate().map(card).collect(),
        sections: vec![
            time(drawn),
            memory(drawn),
            timeline::steps(drawn.iter().map(|it| it.0)),
            layouts(results),
        ],
        ..summary::frame(results, &drawn.iter().map(|it| it.0).collect::<Vec<_>>())
    }
}

fn verdict((result, step): Timed, has_rivals: bool) -> (String, String) {
    let (name, seconds) = (&result.name, figure(step.time_s));
    let headline = match has_rivals {
        true => format!("{name} is fastest, at {seconds} seconds a step"),
        false => format!("One step takes {seconds} seconds on {name}"),
    };
    let mut text =
        "Training repeats one step over and over, so this sets the run's time and cost.".to_owned();
    if let Some((most, parts)) = step.bottleneck.zip(step.time_breakdown_s) {
        let share = percent(parts.0[most] / step.time_s);
        text += &format!(" The largest part of it is {}, at {share}.", most.title());
    }
    (headline, text)
}

fn card((index, (result, step)): (usize, &Timed)) -> Card {
    let range = format!("likely {} to {} s", figure(step.time_p5_s), figure(step.time_p95_s));
    let mut figures = vec![
        Figure::new("One step", format!("{} s", figure(step.time_s)), range),
        Figure::new("GPU peak speed used", percent(step.mfu), "known as MFU"),
    ];
    figures.extend(step.memory_gib.zip(step.memory_capacity_gib).map(|(used, capacity)| {
        let note = format!("of {} GiB", figure(capacity));
        Figure::new("Memory a GPU", format!("{} GiB", figure(used)), note)
    }));
    Card {
        terms: String::new(),
        name: result.name.clone(),
        color: chart::color(index),
        badges: Vec::new(),
        figures,
        scenario: result.scenario.to_tree(),
    }
}

fn time(timed: &[Timed]) -> Section {
    let parts = |step: &StepSummary| {
        let parts = step.time_breakdown_s?.0.into_iter();
        Some(parts.map(|(activity, seconds)| (activity.title(), seconds)).collect())
    };
    let (chart, table) = breakdown("Time of one step", "seconds", timed, parts);
    let guide = "Compute is the useful arithmetic. Communication counts only where it holds the \
                 GPUs up, and a bubble is time spent waiting for other GPUs.";
    Section::new("Where does a step's time go?", guide).charts([chart]).table(table)
}

fn memory(timed: &[Timed]) -> Section {
    let parts = |step: &StepSummary| Some(step.memory_breakdown_gib?.parts().into());
    let (chart, table) = breakdown("Memory on the fullest GPU", "GiB", timed, parts);
    let capacities = timed.iter().filter_map(|(_, step)| step.memory_capacity_gib);
    let guide = "Everything must fit in each GPU's own memory, which the dotted line marks.";
    Section::new("Does it fit in memory?", guide)
        .charts([chart.marked("capacity", capacities)])
        .table(table)
}

fn breakdown(
    title: &str,
    unit: &'static str,
    timed: &[Timed],
    parts: impl Fn(&StepSummary) -> Option<Vec<(&'static str, f64)>>,
) -> (Chart, Table) {
    let mut chart = Chart::of_bars(title, Axis::new(unit, Unit::Plain)).wide();
    let mut rows = Vec::new();
    for (result, parts) in timed.iter().filter_map(|(result, step)| Some((result, parts(step)?))) {
        let total: f64 = parts.iter().map(|(_, amount)| amount).sum();
        let parts: Vec<(Part, f64)> = (parts.into_iter().enumerate())
            .map(|(index, (name, amount))| ((name, chart::color(index)), amount))
            .filter(|(_, amount)| *amount > 1e-6 * total)
            .collect();
        rows.extend(parts.iter().map(|&((name, _), amount)| {
            vec![
                ("Option".into(), Cell::text(&result.name)),
                ("Part".into(), Cell::text(name)),
                (format!("Amount ({unit})"), Cell::figure(amount)),
                ("Share".into(), Cell::share(amount / total)),
            ]
        }));
        chart.stack(format!("{}: {} {unit}", result.name, figure(total)), parts);
    }
    (chart, Table::new(format!("{title}, by part"), rows).folded())
}

fn layouts(results: &[Forecast]) -> Section {
    let rows = results.iter().flat_map(|result| {
        let step = result.step.as_ref();
        let best =
            (step.and_then(|s| s.layout), step.map(|s| s.time_s), step.and_then(|s| s.memory_gib));
        let others = step.into_iter().flat_map(|step| &step.runners_up);
        let others =
            others.map(|other| (Some(other.layout), Some(other.time_s), Some(other.memory_gib)));
        [best].into_iter().chain(others).map(|(layout, seconds, memory)| {
            vec![
                ("Option", Cell::text(&result.name)),
                ("Layout", layout.map(|layout| Cell::text(layout.to_string())).unwrap_or_default()),
                ("Seconds a step", Cell::figure(seconds)),
                ("Memory (GiB)", Cell::figure(memory)),
                ("Why it cannot run", result.reason.as_ref().map(Cell::text).unwrap_or_default()),
            ]
        })
    });
    let guide = "For the engineers: the best layouts of data (dp), tensor (tp), pipeline (pp), \
                 context (cp) and expert (ep) parallelism, fastest first.";
    Section::new("How is the work split over the GPUs?", guide).table(Table::new("Layouts", rows))
}
