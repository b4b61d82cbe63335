//! The table that `run` and `compare` print.

use enum_map::EnumMap;

use super::text::{dollars, figure, paragraph, percent, table};
use crate::catalog::short_name;
use crate::run::{Bucket, Trial};
use crate::study::{Answer, Forecast, RunSummary, Sample};
use crate::units::Count;

const HISTOGRAM_BINS: usize = 24;
const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn forecasts_table(answer: &Answer) -> String {
    let ran: Vec<_> =
        answer.results.iter().filter_map(|result| Some((result, result.run.as_ref()?))).collect();
    let mut sections =
        vec![heading(&answer.results), outcomes(&answer.results) + &warnings(&answer.results)];
    sections.extend(answer.verdict.iter().map(|verdict| paragraph("Verdict: ", &verdict.text)));
    if !ran.is_empty() {
        sections.extend([spending(&ran), histograms(&ran)]);
    }
    sections.push(assumptions(&answer.results));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// The job, on one line for each different one.
pub(super) fn heading(results: &[Forecast]) -> String {
    let describe = |result: &Forecast| {
        let workload = &result.scenario.workload;
        let model = short_name(workload.model.as_deref().unwrap_or("custom model"));
        let amounts = [(workload.tokens, "tokens"), (workload.samples, "samples")];
        let facts = [
            workload
                .method
                .filter(|method| method.name() != "full")
                .map(|method| method.to_string()),
            amounts
                .iter()
                .find_map(|(count, unit)| Some(format!("{} {unit}", (*count)?)))
                .filter(|_| result.run.is_some()),
            workload.epochs.map(|epochs| format!("{epochs} epochs")),
            result.run.as_ref().map(|run| format!("{} steps", Count(run.steps))),
            workload.global_batch.map(|batch| format!("batch {batch}")),
            workload
                .seq_len
                .filter(|&tokens| tokens > 1)
                .map(|tokens| format!("{tokens} tokens a sequence")),
            workload.precision.map(|precision| precision.to_string()),
        ];
        paragraph(
            "",
            &format!("{model}: {}", facts.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        )
    };
    let any_ran = results.iter().any(|result| result.run.is_some());
    distinct(results.iter().filter(|result| result.run.is_some() == any_ran).map(describe)).concat()
}

fn outcomes(results: &[Forecast]) -> String {
    type Cell = fn(&Forecast, &RunSummary) -> Option<String>;
    fn known(value: Option<f64>, show: fn(f64) -> String) -> Option<String> {
        Some(value.map_or("unfinished".into(), show))
    }
    let columns: [(&str, Cell); 10] = [
        ("step s", |result, _| Some(figure(result.step.as_ref()?.time_s))),
        ("P50 hours", |_, run| known(run.wall_clock_h.p50, figure)),
        ("P95 hours", |_, run| known(run.wall_clock_h.p95, figure)),
        ("P50 cost", |_, run| known(run.cost_usd.p50, dollars)),
        ("P95 cost", |_, run| known(run.cost_usd.p95, dollars)),
        ("preempted", |_, run| {
            (run.preemptions.mean > 0.0).then(|| format!("{:.1}", run.preemptions.mean))
        }),
        ("failures", |_, run| {
            (run.failures.mean >= 0.05).then(|| format!("{:.1}", run.failures.mean))
        }),
        ("on time", |_, run| run.p_on_time.map(percent)),
        ("in budget", |_, run| run.p_in_budget.map(percent)),
        ("finished", |_, run| (run.p_finished < 1.0).then(|| percent(run.p_finished))),
    ];
    let cell = |result: &Forecast, of: Cell| result.run.as_ref().and_then(|run| of(result, run));
    let shown: Vec<_> = columns
        .into_iter()
        .filter(|(_, of)| results.iter().any(|r| cell(r, *of).is_some()))
        .collect();
    if shown.is_empty() {
        return String::new();
    }
    let row = |result: &Forecast| {
        let cells = shown.iter().map(|(_, of)| cell(result, *of).unwrap_or("-".into()));
        [result.name.clone()].into_iter().chain(cells).collect()
    };
    let header: Vec<_> = [""].into_iter().chain(shown.iter().map(|(title, _)| *title)).collect();
    table(&header, &results.iter().map(row).collect::<Vec<_>>())
}

fn warnings(results: &[Forecast]) -> String {
    let warning = |result: &Forecast| {
        let hopeless = result.run.as_ref().filter(|run| run.p_finished == 0.0).map(|_| {
            let horizon =
                result.scenario.goal.horizon.map_or(0.0, |horizon| horizon.hours() / 24.0);
            format!(
                "never finishes within the horizon of {} days; it needs longer spells between \
                 interruptions, quicker restarts and saves, or a longer goal.horizon",
                figure(horizon)
            )
        });
        Some(paragraph("! ", &format!("{}: {}.", result.name, result.reason.clone().or(hopeless)?)))
    };
    results.iter().filter_map(warning).collect()
}

fn spending(ran: &[(&Forecast, &RunSummary)]) -> String {
    let used = EnumMap::<Bucket, bool>::from_fn(|bucket| {
        ran.iter().any(|(_, run)| run.mean_hours[bucket] > 0.0)
    });
    let buckets: Vec<_> =
        used.iter().filter(|(_, used)| **used).map(|(bucket, _)| bucket).collect();
    let mut rows = Vec::new();
    for (result, run) in ran {
        let hours = buckets.iter().map(|&bucket| format!("{:.1} h", run.mean_hours[bucket]));
        rows.push([result.name.clone()].into_iter().chain(hours).collect());
        rows.push(
            [String::new()]
                .into_iter()
                .chain(buckets.iter().map(|&bucket| dollars(run.mean_usd[bucket])))
                .collect(),
        );
    }
    let header: Vec<_> =
        ["On average"].into_iter().chain(buckets.iter().map(|bucket| bucket.name())).collect();
    table(&header, &rows)
}

/// Each quantity on one scale for all results, from the lowest 1st to the highest 99th percentile.
fn histograms(ran: &[(&Forecast, &RunSummary)]) -> String {
    let mut header = vec!["Spread".to_owned()];
    let mut rows: Vec<_> = ran.iter().map(|(result, _)| vec![result.name.clone()]).collect();
    let mut add = |of: fn(&Trial) -> f64, show: fn(f64) -> String| {
        let sample = |result: &Forecast| {
            Sample::new(result.trials.iter().map(|trial| (of(trial), trial.finished)))
        };
        let samples: Vec<_> = ran.iter().map(|(result, _)| sample(result)).collect();
        let low = samples.iter().filter_map(|s| s.quantile(0.01)).fold(f64::INFINITY, f64::min);
        let high = samples
            .iter()
            .filter_map(|s| s.quantile(0.99).or(s.finished.last().copied()))
            .fold(0.0, f64::max);
        if low < high {
            header.push(format!(
                "{:<1$}{2}",
                show(low),
                (HISTOGRAM_BINS + 2).saturating_sub(show(high).len()),
                show(high)
            ));
            rows.iter_mut()
                .zip(&samples)
                .for_each(|(row, sample)| row.push(histogram(&sample.finished, low, high)));
        }
    };
    add(|trial| trial.wall_clock().hours(), |hours| format!("{} h", figure(hours)));
    add(Trial::cost_usd, dollars);
    if header.len() > 1 { table(&header, &rows) } else { String::new() }
}

fn histogram(values: &[f64], low: f64, high: f64) -> String {
    let mut counts = [0_usize; HISTOGRAM_BINS];
    for value in values.iter().filter(|value| (low..=high).contains(value)) {
        counts[(((value - low) / (high - low) * HISTOGRAM_BINS as f64) as usize)
            .min(HISTOGRAM_BINS - 1)] += 1;
    }
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    format!(
        "|{}|",
        counts.iter().map(|count| LEVELS[(count * 8).div_ceil(most)]).collect::<String>()
    )
}

/// What holds for every result is said once; the rest is said by name.
pub(super) fn assumptions(results: &[Forecast]) -> String {
    let feasible: Vec<_> =
        results.iter().filter(|result| result.feasible || results.len() == 1).collect();
    let mut lines = Vec::new();
    for result in feasible.iter().filter(|result| result.run.is_some()) {
        lines.extend(result.step.iter().filter_map(|step| {
            let (low, high) = (figure(step.time_p5_s), figure(step.time_p95_s));
            Some(format!(
                "{}: {}; the step takes {low} to {high} s (P5 to P95).",
                result.name, step.layout?
            ))
        }));
    }
    for note in distinct(feasible.iter().flat_map(|result| result.assumptions.0.iter().cloned())) {
        let holders: Vec<_> =
            feasible.iter().filter(|r| r.assumptions.0.contains(&note)).map(|r| &*r.name).collect();
        lines.push(if holders.len() == feasible.len() {
            note
        } else {
            format!("{}: {note}", holders.join(", "))
        });
    }
    let runs = || feasible.iter().filter_map(|result| result.run.as_ref());
    let errors = runs()
        .flat_map(|run| [&run.wall_clock_h, &run.cost_usd])
        .filter_map(|d| Some(d.p95_se? / d.p95?));
    if let (Some(run), Some(error)) = (runs().next(), errors.reduce(f64::max)) {
        lines.push(format!(
            "{} trials; the sampling error of a P95 is at most {}.",
            Count(run.trials as u64),
            percent(error)
        ));
    }
    let bullets: String = lines.iter().map(|line| paragraph("- ", line)).collect();
    if bullets.is_empty() { bullets } else { format!("Assumptions\n{bullets}") }
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}
