//! A sweep's rows, written as they come.

use std::cell::RefCell;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::catalog::short_name;
use crate::error::Result;
use crate::report::text::{Column, dollars, figure, paragraph, percent, plain, table_of};
use crate::report::{CsvWriter, Records, flatten};
use crate::scenario::{Draft, keys};
use crate::study::{Answer, Forecast, Study, short_key};

/// The columns of a sweep that varies these keys. They do not depend on its results, so the header
/// can be written first, and is the same in every shard.
pub fn sweep_columns(varied_keys: &[String]) -> Result<Vec<String>> {
    let mut columns = vec!["scenario_id".to_owned()];
    columns.extend(varied_keys.iter().cloned());
    columns.extend(Records::of(fullest_results()?.iter().map(sweep_row)).columns);
    columns.retain(|column| !column.starts_with("scenario."));
    columns.extend(keys::ALL.iter().map(|key| format!("scenario.{key}")));
    let mut seen = rustc_hash::FxHashSet::default();
    columns.retain(|column| seen.insert(column.clone()));
    Ok(columns)
}

/// Results of a tiny job that between them have every optional figure.
fn fullest_results() -> Result<Vec<Forecast>> {
    let study = Study::new(2, Study::DEFAULT_SEED, &[])?;
    let result = |tier: &str| {
        let draft = Draft::from_tree(json!({
            "workload": {"model": "gpt2-124m", "steps": 10},
            "cluster": {"topology": "h100", "gpus": 1},
            "market": {"tier": tier, "usd_per_node_hour": 1},
            "goal": {"deadline": "1d", "budget": 100, "start": "2027-01-01"},
        }));
        let result = study.forecast(study.prepare(&draft)?, study.trials)?;
        Ok(Forecast { scaling_efficiency: Some(1.0), usd_per_billion_tokens: Some(1.0), ..result })
    };
    ["spot", "reserved"].into_iter().map(result).collect()
}

/// A result under [`sweep_columns`], where a varied key goes by its own name.
pub fn sweep_row(result: &Forecast) -> Map<String, Value> {
    let mut row = flatten(result);
    row.extend(result.varied.clone());
    // Months cannot have fixed columns, so they share a cell.
    if let Some(months) = result.run.as_ref().and_then(|run| run.monthly_usd.as_ref()) {
        row.retain(|key, _| !key.starts_with("monthly_usd."));
        let months: Vec<_> = months.iter().map(|(month, usd)| format!("{month}={usd}")).collect();
        row.insert("monthly_usd".into(), months.join(" ").into());
    }
    row
}

pub fn write_sweep_csv<W: Write>(
    columns: &[String],
    results: impl Iterator<Item = Forecast>,
    csv: &mut CsvWriter<W>,
) -> io::Result<()> {
    columns.iter().try_for_each(|column| csv.text(column))?;
    csv.end_row()?;
    for row in results.map(|result| sweep_row(&result)) {
        columns.iter().try_for_each(|column| csv.value(row.get(column).unwrap_or(&Value::Null)))?;
        csv.end_row()?;
    }
    Ok(())
}

pub fn write_sweep_json(
    results: impl Iterator<Item = Forecast>,
    output: &mut dyn Write,
) -> io::Result<()> {
    fn each<S: Serializer>(
        results: &RefCell<impl Iterator<Item = Forecast>>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        output.collect_seq(&mut *results.borrow_mut())
    }
    #[derive(Serialize)]
    #[serde(bound = "I: Iterator<Item = Forecast>")]
    struct Stream<I> {
        schema: u32,
        #[serde(serialize_with = "each")]
        results: RefCell<I>,
    }
    let stream = Stream { schema: Answer::SCHEMA, results: results.into() };
    serde_json::to_writer_pretty(&mut *output, &stream)?;
    writeln!(output)
}

/// Rows that are aligned together, so that a long table needs no more memory than a short one.
const PAGE: usize = 200;

pub fn write_sweep_table(
    mut results: impl Iterator<Item = Forecast>,
    output: &mut dyn Write,
) -> io::Result<()> {
    loop {
        let page: Vec<_> = results.by_ref().take(PAGE).collect();
        if page.is_empty() {
            return Ok(());
        }
        write!(output, "{}{}", page_table(&page), if page.len() == PAGE { "\n" } else { "" })?;
    }
}

fn page_table(page: &[Forecast]) -> String {
    let keys = &page[0].varied;
    let mut columns: Vec<Column<Forecast>> = Vec::new();
    for key in keys.keys() {
        let title = short_key(key);
        columns
            .push(Column::new(title, move |result: &Forecast| result.varied.get(key).map(plain)));
    }
    let provider =
        |r: &Forecast| r.scenario.market.provider.as_deref().map(|p| short_name(p).into());
    let mut sellers = page.iter().filter(|result| result.feasible).map(provider);
    let first = sellers.next();
    if !keys.contains_key("market.provider") && sellers.any(|other| Some(other) != first) {
        columns.push(Column::new("provider", provider));
    }
    let step = |r: &Forecast| r.step.clone().filter(|_| r.feasible);
    columns.extend([
        Column::new("step s", move |r| Some(figure(step(r)?.time_s))),
        Column::new("MFU", move |r| Some(percent(step(r)?.mfu))),
        Column::new("scaling", |r: &Forecast| r.scaling_efficiency.map(percent)),
        Column::new("P50 h", |r: &Forecast| r.run.as_ref()?.wall_clock_h.p50.map(figure)),
        Column::new("P95 h", |r: &Forecast| r.run.as_ref()?.wall_clock_h.p95.map(figure)),
        Column::new("P50 cost", |r: &Forecast| r.run.as_ref()?.cost_usd.p50.map(dollars)),
        Column::new("$/1B tok", |r: &Forecast| r.usd_per_billion_tokens.map(dollars)),
        Column::new("on time", |r: &Forecast| r.run.as_ref()?.p_on_time.map(percent)),
        Column::new("in budget", |r: &Forecast| r.run.as_ref()?.p_in_budget.map(percent)),
        Column::new("finished", |r: &Forecast| {
            Some(r.run.as_ref()?.p_finished).filter(|&share| share < 1.0).map(percent)
        }),
    ]);
    let reason = |result: &Forecast| {
        let point: Vec<_> = result.varied.values().map(plain).collect();
        Some(paragraph("! ", &format!("{}: {}.", point.join(", "), result.reason.as_ref()?)))
    };
    let reasons: String = page.iter().filter_map(reason).collect();
    [heading(page), table_of(page, &columns) + &reasons, shared_notes(page)].join("\n")
}

/// The job, as far as every row shares it.
fn heading(page: &[Forecast]) -> String {
    let facts: [fn(&Forecast) -> Option<String>; 6] = [
        |r| r.scenario.workload.model.as_deref().map(|name| short_name(name).into()),
        |r| r.scenario.workload.tokens.map(|tokens| format!("{tokens} tokens")),
        |r| r.scenario.workload.precision.map(|precision| precision.to_string()),
        |r| Some(r.name.clone()),
        |r| r.scenario.market.provider.as_deref().map(|name| short_name(name).into()),
        |r| r.scenario.market.tier.map(|tier| tier.to_string()),
    ];
    let feasible = || page.iter().filter(|result| result.feasible);
    let shared = |fact: fn(&Forecast) -> Option<String>| {
        fact(feasible().next()?).filter(|first| feasible().all(|r| fact(r).as_ref() == Some(first)))
    };
    paragraph("", &facts.into_iter().filter_map(shared).collect::<Vec<_>>().join(", "))
}

/// The assumptions of many rows, each once, as far as they fit a screen.
fn shared_notes(page: &[Forecast]) -> String {
    const SHOWN: usize = 16;
    let mut notes: Vec<(&String, usize)> = Vec::new();
    for note in page.iter().filter(|result| result.feasible).flat_map(|r| r.assumptions.all()) {
        match notes.iter_mut().find(|(known, _)| *known == note) {
            Some((_, rows)) => *rows += 1,
            None => notes.push((note, 1)),
        }
    }
    notes.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
    let mut lines: String =
        notes.iter().take(SHOWN).map(|(note, _)| paragraph("- ", note)).collect();
    if notes.len() > SHOWN {
        lines += &format!("- {} more; --format csv has each row's own.\n", notes.len() - SHOWN);
    }
    if lines.is_empty() { lines } else { format!("Assumptions of some or all rows\n{lines}") }
}
