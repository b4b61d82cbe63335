//! `calibrate`.

use std::path::PathBuf;

use clap::Args;

use crate::calibration::{Calibration, Fitted, Fold, Judged, Score, relative_error};
use crate::cli::flags::ScenarioFlags;
use crate::cli::output;
use crate::error::Result;
use crate::report::Records;
use crate::report::text::table;

#[derive(Args)]
pub struct CalibrateCommand {
    /// Tables of measured runs or collectives, training logs, nccl-tests output, or earlier calibrations
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Save the calibration here instead of printing it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Fit every constant afresh from tables, as the built-in ones were, and judge the fit on left-out runs
    #[arg(long)]
    from_priors: bool,
    /// Also write each run's left-out predictions
    #[arg(long, value_name = "FILE", requires = "from_priors")]
    left_out_csv: Option<PathBuf>,
    /// What a training log was a run of
    #[command(flatten)]
    job: ScenarioFlags,
}

impl CalibrateCommand {
    pub fn execute(self) -> Result<()> {
        let (destination, left_out) =
            (output::claim(&self.output)?, output::claim(&self.left_out_csv)?);
        let fitted = match self.from_priors {
            true => Calibration::calibrate_from_priors(&self.files)?,
            false => Calibration::calibrate(&self.files, &self.job.comparison(&[])?.expand()?)?,
        };
        fitted.notes.iter().for_each(|note| output::tell(note));
        output::tell(summary(&fitted).trim_end());
        if let Some(file) = left_out {
            file.write(|output| super::write_csv(&Records::of(&fitted.judged), output))?;
        }
        let text = fitted.file.to_toml()?;
        match destination {
            Some(file) => file.write(|output| output.write_all(text.as_bytes())),
            None => output::to_stdout(|output| output.write_all(text.as_bytes())),
        }
    }
}

fn summary(fitted: &Fitted) -> String {
    if !fitted.judged.is_empty() {
        return errors_by("family", |run| &run.family, &fitted.judged)
            + "\n"
            + &errors_by("GPU", |run| &run.gpu, &fitted.judged);
    }
    let factors: usize = fitted.file.constants.0.values().map(|factors| factors.len()).sum();
    let misses =
        fitted.file.pilots.iter().map(|pilot| ("", relative_error(1.0, pilot.miss_before)));
    let before = Score::of(misses).map(|score| {
        format!(" Before, your runs were missed by {:.1}% on average.", 100.0 * score.error)
    });
    format!("Fitted {factors} factors.{}", before.unwrap_or_default())
}

fn errors_by(title: &str, group: fn(&Judged) -> &String, runs: &[Judged]) -> String {
    let folds = [None, Some(Fold::Suite), Some(Fold::Model), Some(Fold::Pairing)];
    let error = |run: &Judged, fold: Option<Fold>| {
        relative_error(fold.map_or(run.fitted_s, |fold| run.left_out_s[fold]), run.measured_s)
    };
    let scores: Vec<_> = folds
        .iter()
        .filter_map(|&fold| Score::of(runs.iter().map(|run| (&**group(run), error(run, fold)))))
        .collect();
    let row = |name: &str, rows: usize, of: &dyn Fn(&Score) -> f64| {
        let errors = scores.iter().map(|score| format!("{:.1}%", 100.0 * of(score)));
        [name.into(), rows.to_string()].into_iter().chain(errors).collect()
    };
    let groups =
        scores[0].groups.iter().enumerate().map(|(index, group)| {
            row(&group.group, group.rows, &|score| score.groups[index].error)
        });
    let rows: Vec<_> = groups.chain([row("mean", runs.len(), &|score| score.error)]).collect();
    table(&[title, "runs", "fitted", "suite left out", "model left out", "pairing left out"], &rows)
}
