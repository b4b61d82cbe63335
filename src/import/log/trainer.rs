//! The Hugging Face Trainer: its `trainer_state.json`, and what it prints.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::bar::Bar;
use super::{Log, Stretch, count, count_after, leading_number, number_after, period};
use crate::error::{Error, Result};
use crate::files;
use crate::import::median;

/// One report: losses, or the metrics of an evaluation, or those of the whole run.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, Value>")]
struct Entry {
    step: Option<f64>,
    loss: Option<f64>,
    train_loss: Option<f64>,
    train_runtime: Option<f64>,
    train_steps_per_second: Option<f64>,
    /// Seconds of evaluation and prediction, of any number of data sets.
    pause: f64,
}

impl From<BTreeMap<String, Value>> for Entry {
    fn from(report: BTreeMap<String, Value>) -> Self {
        Self::of(report.iter().filter_map(|(key, value)| Some((&**key, value.as_f64()?))))
    }
}

impl Entry {
    fn of<'a>(numbers: impl Iterator<Item = (&'a str, f64)>) -> Self {
        let mut entry = Self::default();
        for (key, number) in numbers {
            match key {
                "step" => entry.step = Some(number),
                "loss" => entry.loss = Some(number),
                "train_loss" => entry.train_loss = Some(number),
                "train_runtime" => entry.train_runtime = Some(number),
                "train_steps_per_second" => entry.train_steps_per_second = Some(number),
                _ if key.ends_with("_runtime") => entry.pause += number,
                _ => {}
            }
        }
        entry
    }

    fn steps_by_rate(&self) -> Option<f64> {
        Some((self.train_runtime? * self.train_steps_per_second?).round())
    }

    /// The seconds since training began, at a step.
    fn progress(&self) -> Option<(f64, f64)> {
        self.step.zip(self.train_runtime)
    }
}

pub fn read_state(name: &str, text: &str) -> Result<Log> {
    #[derive(Deserialize)]
    struct State {
        log_history: Vec<Entry>,
        save_steps: Option<f64>,
    }
    let state: State = files::python_json(name, text)?;
    let log = of_history(&state.log_history)?;
    Ok(Log { save_every_steps: state.save_steps.and_then(count), ..log })
}

/// `train_results.json`, which holds the last report alone.
pub fn read_results(name: &str, text: &str) -> Result<Log> {
    let mut total: Entry = files::python_json(name, text)?;
    total.step = total.steps_by_rate().or(total.step);
    of_total(&[total])
}

fn of_history(history: &[Entry]) -> Result<Log> {
    let stretches = stretches(history);
    let log =
        if stretches.len() > 2 { Log::of_stretches("hf", &stretches)? } else { of_total(history)? };
    Ok(with_evaluations(log, history))
}

/// A Trainer that counts tokens also stamps each report with the time so far.
fn stretches(history: &[Entry]) -> Vec<Stretch> {
    let (mut stretches, mut last, mut paused) = (Vec::new(), None::<(f64, f64)>, 0.0);
    for entry in history {
        paused += entry.pause;
        let Some((step, time)) = entry.progress().filter(|_| entry.loss.is_some()) else {
            continue;
        };
        let before = last.filter(|(earlier, then)| *earlier < step && *then < time);
        let (steps, seconds) = before.map_or((step, time), |(at, then)| (step - at, time - then));
        let seconds_each = (seconds - paused) / steps;
        stretches.push(Stretch {
            steps: steps as u64,
            seconds_each,
            is_first: before.is_none(),
            has_pause: false,
        });
        (last, paused) = (Some((step, time)), 0.0);
    }
    stretches
}

/// The whole run's time, less the pauses that were logged before it ended.
fn of_total(history: &[Entry]) -> Result<Log> {
    let last =
        history.iter().enumerate().rev().find_map(|(at, entry)| Some((at, entry.progress()?)));
    let Some((end, (steps, seconds))) = last else {
        return Err(Error::new(
            "holds no training time: the Trainer adds `train_runtime` as a run ends",
        )
        .remedy(
            "use the trainer_state.json saved after training, or the output with its progress bar",
        ));
    };
    let mut notes =
        vec!["The step time is an upper bound: the Trainer does not time every pause.".into()];
    let resumed = resumed_at(&history[..end], &history[end]).unwrap_or(0.0);
    if resumed > 0.0 {
        notes.push(format!("The mean loss shows that the timed launch resumed at step {resumed}."));
    }
    let is_earlier =
        |entry: &Entry| entry.step.is_some_and(|step| step <= resumed && resumed > 0.0);
    let start = history[..end].iter().rposition(is_earlier).map_or(0, |at| at + 1);
    let paused: f64 = history[start..end].iter().map(|entry| entry.pause).sum();
    if paused >= seconds {
        return Err(Error::new(
            "logs more evaluation than training time, so it joins several launches",
        )
        .remedy("use the log of a run that was not resumed"));
    }
    Ok(Log {
        stack: "hf".into(),
        step_time_s: (seconds - paused) / (steps - resumed),
        upper_bound: true,
        steps_measured: (steps - resumed) as u64,
        notes,
        ..Log::default()
    })
}

/// A resumed run times only its last launch but counts every step. So does its `train_loss`,
/// which is that launch's losses over all steps, and so tells where the launch began.
fn resumed_at(history: &[Entry], total: &Entry) -> Option<f64> {
    let target = total.train_loss? * total.step?;
    let losses: Vec<_> = history.iter().filter_map(|e| e.step.zip(e.loss)).collect();
    let tail = losses.last().map(|(step, loss)| (total.step.unwrap_or(0.0) - step) * loss)?;
    let sums = losses.windows(2).rev().scan(tail, |sum, pair| {
        *sum += (pair[1].0 - pair[0].0) * pair[1].1;
        Some((pair[0].0, *sum))
    });
    let sums: Vec<_> = sums.collect();
    let whole = sums.last()?.1 + losses[0].0 * losses[0].1;
    let (step, sum) =
        sums.into_iter().min_by(|a, b| (a.1 - target).abs().total_cmp(&(b.1 - target).abs()))?;
    (target < 0.95 * whole && (sum / target - 1.0).abs() < 0.01).then_some(step)
}

fn with_evaluations(log: Log, history: &[Entry]) -> Log {
    // Reports that follow each other at one step, or that name none, are one pause.
    let mut pauses: Vec<(Option<f64>, f64)> = Vec::new();
    let mut goes_on = false;
    for entry in history {
        let (step, seconds) = (entry.step, entry.pause);
        match pauses.last_mut().filter(|(at, _)| goes_on && (step.is_none() || step == *at)) {
            Some((_, sum)) => *sum += seconds,
            None => pauses.extend((seconds > 0.0).then_some((step, seconds))),
        }
        goes_on = seconds > 0.0;
    }
    let steps: Vec<f64> = pauses.iter().filter_map(|(step, _)| *step).collect();
    let evaluation_time_s = median(pauses.iter().map(|(_, seconds)| *seconds));
    Log { evaluation_time_s, evaluation_every_steps: period(&steps), ..log }
}

/// The printed form: a progress bar, with reports as Python dictionaries between its redraws.
pub fn read_console(text: &str) -> Result<Option<Log>> {
    if !["'loss':", "'train_runtime':", "***** running training"]
        .iter()
        .any(|mark| text.contains(mark))
    {
        return Ok(None);
    }
    let longest =
        text.lines().filter_map(Bar::parse).max_by(|a, b| a.elapsed.total_cmp(&b.elapsed));
    let total = number_after(text, "total optimization steps").or(longest.map(|bar| bar.total));
    let (mut history, mut stretches, mut step) = (Vec::new(), Vec::new(), None);
    for line in text.lines() {
        if let Some(bar) =
            Bar::parse(line).filter(|bar| Some(bar.total) == total && Some(bar.done) > step)
        {
            let steps = step.map_or(1.0, |before| bar.done - before) as u64;
            let (seconds_each, is_first) = (bar.seconds_each, step.is_none());
            stretches.push(Stretch { steps, seconds_each, is_first, has_pause: false });
            step = Some(bar.done);
        }
        history.extend(report(line, step, total));
    }
    let mut log = match stretches.len() > 2 {
        true => with_evaluations(Log::of_stretches("hf", &stretches)?, &history),
        false => of_history(&history)?,
    };
    log.run.global_batch = count_after(text, "distributed & accumulation)");
    log.run.micro_batch = count_after(text, "batch size per device");
    let accumulated = log.run.micro_batch.zip(count_after(text, "gradient accumulation steps"));
    log.run.gpus = log.run.global_batch.zip(accumulated).and_then(|(batch, (micro, times))| {
        count(f64::from(batch) / f64::from(micro) / f64::from(times))
    });
    Ok(Some(log))
}

fn report(line: &str, step: Option<f64>, total: Option<f64>) -> Option<Entry> {
    let pairs = line.split_once("{'")?.1.split(", '").filter_map(|pair| pair.split_once("':"));
    let mut entry = Entry::of(pairs.filter_map(|(key, value)| Some((key, leading_number(value)?))));
    let last_step = entry.steps_by_rate().map(|by_rate| total.unwrap_or(by_rate));
    entry.step = last_step.or(step).or(entry.step);
    Some(entry)
}
