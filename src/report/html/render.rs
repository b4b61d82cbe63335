//! A page as HTML, with its style and its scripts inside.

use std::io::{self, Write};

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;

use super::page::Page;
use crate::report::csv::{CsvStyle, CsvWriter};

pub fn write(
    mut page: Page,
    command: &str,
    downloads: CsvStyle,
    mut output: impl Write,
) -> io::Result<()> {
    page.sections.append(&mut page.appendix);
    page.sections.retain(|section| !section.is_empty());
    let mut templates = Environment::new();
    templates.add_filter("json", |value: minijinja::Value| {
        serde_json::to_string(&value).map_err(filter_error)
    });
    templates.add_filter("csv", move |Serde(rows): Serde<Vec<Vec<Value>>>| {
        csv_text(&rows, downloads).map_err(filter_error)
    });
    // The crate's second script typesets formulas, and would take "$1 to $2" for one.
    let scripts = plotly::Plot::offline_js_sources();
    let values = context! {
        page => Serde(&page),
        command,
        version => env!("CARGO_PKG_VERSION"),
        library => scripts.split_inclusive("</script>").next(),
        style => include_str!("page.css"),
        script => include_str!("page.js"),
    };
    let html = templates.render_named_str("page.html", include_str!("page.html"), values);
    output.write_all(html.map_err(io::Error::other)?.as_bytes())
}

fn filter_error(cause: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string())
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
