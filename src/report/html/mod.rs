//! A report to forward: one HTML file that opens offline, with the verdict first.
//!
//! Each module below turns one side of an answer into the parts of a [`page`], which one template
//! renders. Trials are summarised here, so neither the file's size nor its making grows with them.

mod chart;
mod drivers;
mod odds;
mod page;
mod plan;
mod sources;
mod spending;
mod step;
mod summary;
mod sweep;
mod timeline;

use std::io::{self, Write};

use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde_json::Value;

use self::page::Page;
use super::csv::{CsvStyle, CsvWriter};
use super::text::figure;
use crate::run::Trial;
use crate::study::{Answer, Effect, Forecast, RunSummary};

/// More options than this make a chart unreadable, so the rest stand only in the tables.
const OPTIONS_DRAWN: usize = 8;
/// Charts are drawn from this many trials at most. More would not show, and would only take time.
const TRIALS_DRAWN: usize = 100_000;

/// A report on an answer.
#[derive(Debug, Clone, Copy)]
pub struct HtmlReport<'a> {
    /// What was found.
    pub answer: &'a Answer,
    /// The inputs that move its leading result most; may be empty.
    pub sensitivity: &'a [Effect],
    /// Shown as the way to reproduce it.
    pub command: &'a str,
    /// For the tables' downloads.
    pub style: CsvStyle,
}

impl HtmlReport<'_> {
    /// Writes the whole page.
    pub fn write(self, mut output: impl Write) -> io::Result<()> {
        let mut page = self.page();
        page.sections.retain(|section| !section.is_empty());
        (page.command, page.version) = (self.command.into(), env!("CARGO_PKG_VERSION"));
        output.write_all(render(&page, self.style).map_err(io::Error::other)?.as_bytes())
    }

    fn page(self) -> Page {
        let Answer { results, verdict, plan, varied_keys, break_even, .. } = self.answer;
        let options = Choice::all(results);
        if let Some(keys) = varied_keys {
            return sweep::page(keys, results, &options);
        }
        let best = verdict.as_ref().map_or(0, |verdict| verdict.best);
        let Some(leader) = options.iter().find(|it| it.index == best).or(options.first()) else {
            return step::page(results);
        };
        let (mut page, drawn) = match plan {
            Some(plan) => (plan::page(plan, results, leader), vec![*leader]),
            None => {
                let drawn = Choice::leading(&options, best);
                (summary::page(self.answer, &options, &drawn), drawn)
            }
        };
        let clock = Clock::for_options(&drawn);
        page.sections.extend(odds::sections(&drawn, clock));
        page.sections.extend(plan.is_none().then(|| summary::options(results)));
        page.sections.extend([
            drivers::break_even(break_even),
            spending::section(&drawn, clock),
            spending::months(&drawn),
            timeline::trials(&drawn, clock),
            drivers::spread(&drawn),
            drivers::sensitivity(self.sensitivity, leader, clock),
        ]);
        page
    }
}

fn render(page: &Page, style: CsvStyle) -> Result<String, minijinja::Error> {
    let mut templates = Environment::new();
    templates.add_filter("json", |value: minijinja::Value| {
        serde_json::to_string(&value).unwrap_or_default()
    });
    templates.add_filter("csv", move |Serde(rows): Serde<Vec<Vec<Value>>>| {
        csv_text(&rows, style).unwrap_or_default()
    });
    // The crate's second script typesets formulas, and would take "$1 to $2" for one.
    let scripts = plotly::Plot::offline_js_sources();
    let library = scripts.split_inclusive("</script>").next();
    let (style, script) = (include_str!("page.css"), include_str!("page.js"));
    let values = context! { page => Serde(page), library, style, script };
    templates.render_named_str("page.html", include_str!("page.html"), values)
}

fn csv_text(rows: &[Vec<Value>], style: CsvStyle) -> io::Result<String> {
    let mut bytes = Vec::new();
    let mut csv = CsvWriter::styled(&mut bytes, style);
    for row in rows {
        row.iter().try_for_each(|value| csv.value(value))?;
        csv.end_row()?;
    }
    csv.finish()?;
    String::from_utf8(bytes).map_err(io::Error::other)
}

/// A result that can run, with the colour that it has all over the page.
#[derive(Clone, Copy)]
struct Choice<'a> {
    /// Its place among the answer's results.
    index: usize,
    result: &'a Forecast,
    run: &'a RunSummary,
    color: &'static str,
}

impl<'a> Choice<'a> {
    fn all(results: &'a [Forecast]) -> Vec<Self> {
        let choice = |(index, result): (usize, &'a Forecast)| {
            Some(Self { index, result, run: result.run.as_ref()?, color: chart::color(0) })
        };
        results.iter().enumerate().filter_map(choice).collect()
    }

    /// As many as a chart takes: the best, then the cheapest, in the order asked.
    fn leading(options: &[Self], best: usize) -> Vec<Self> {
        let mut leading = options.to_vec();
        let cost = |it: &Self| it.run.cost_usd.p50.unwrap_or(f64::INFINITY);
        leading.sort_by(|a, b| {
            (a.index != best).cmp(&(b.index != best)).then(cost(a).total_cmp(&cost(b)))
        });
        leading.truncate(OPTIONS_DRAWN);
        leading.sort_by_key(|option| option.index);
        leading
            .iter_mut()
            .enumerate()
            .for_each(|(place, option)| option.color = chart::color(place));
        leading
    }

    /// Trials are independent, so the first ones are a fair sample.
    fn trials(&self) -> &'a [Trial] {
        &self.result.trials[..self.result.trials.len().min(TRIALS_DRAWN)]
    }

    fn name(&self) -> String {
        name_of(self.result)
    }
}

/// The points of a sweep share their names, so those get their varied values too.
fn name_of(result: &Forecast) -> String {
    if result.scenario_id.is_some() { sweep::label(result) } else { result.name.clone() }
}

/// The unit in which people would speak of a length of time.
#[derive(Clone, Copy)]
struct Clock {
    unit: &'static str,
    hours: f64,
}

impl Clock {
    fn for_hours(hours: f64) -> Self {
        match hours {
            ..1.0 => Self { unit: "minutes", hours: 1.0 / 60.0 },
            ..96.0 => Self { unit: "hours", hours: 1.0 },
            _ => Self { unit: "days", hours: 24.0 },
        }
    }

    fn for_options(options: &[Choice]) -> Self {
        Self::for_hours(options.iter().map(|o| o.run.wall_clock_h.mean).fold(0.0, f64::max))
    }

    fn read(self, hours: f64) -> f64 {
        hours / self.hours
    }

    fn say(self, hours: f64) -> String {
        format!(
            "{} {}",
            figure(self.read(hours)).trim_end_matches(".00").trim_end_matches(".0"),
            self.unit
        )
    }
}
