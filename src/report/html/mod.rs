//! A report to forward: one HTML file that opens offline, with the verdict first.
//!
//! Each module below turns one side of an answer into the parts of a [`page`], which one template
//! renders. Trials are summarised here, so the file's size does not depend on their number.

#![allow(dead_code, reason = "the charts of sweeps and timelines follow")]

mod chart;
mod odds;
mod page;
mod spending;
mod step;
mod summary;
mod timeline;

use std::io::{self, Write};

use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde_json::Value;

use self::page::Page;
use super::csv::{CsvStyle, CsvWriter};
use super::text::figure;
use crate::study::{Answer, Forecast, RunSummary};

/// More options than this make a chart unreadable, so the rest stand only in the tables.
const OPTIONS_DRAWN: usize = 8;

/// Writes the report of an answer. `command` is shown as the way to reproduce it.
pub fn write_html(
    answer: &Answer,
    command: &str,
    style: CsvStyle,
    mut output: impl Write,
) -> io::Result<()> {
    let mut page = page_of(answer);
    page.sections.retain(|section| !section.is_empty());
    let page = Page { command: command.into(), version: env!("CARGO_PKG_VERSION"), ..page };
    output.write_all(render(&page, style).map_err(io::Error::other)?.as_bytes())
}

fn page_of(answer: &Answer) -> Page {
    let results = &answer.results;
    let options = Choice::all(results);
    if options.is_empty() {
        return step::page(results);
    }
    let drawn = &options[..options.len().min(OPTIONS_DRAWN)];
    let clock = Clock::for_options(drawn);
    let sections = vec![
        odds::distributions(drawn, clock),
        odds::chances(drawn, clock),
        summary::options(results),
        spending::section(drawn, clock),
        timeline::trials(drawn, clock),
    ];
    Page { sections, ..summary::page(answer, &options) }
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
        let ran = results.iter().enumerate().filter_map(|(i, r)| Some((i, r, r.run.as_ref()?)));
        let choice = |(position, (index, result, run))| Self {
            index,
            result,
            run,
            color: chart::color(position),
        };
        ran.enumerate().map(choice).collect()
    }

    fn name(&self) -> String {
        self.result.name.clone()
    }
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
        format!("{} {}", figure(self.read(hours)), self.unit)
    }
}
