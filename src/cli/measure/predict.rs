//! `predict` and `collective`.

use std::path::PathBuf;

use clap::Args;
use serde_json::Value;

use crate::calibration::Predictions;
use crate::cli::flags::StudyFlags;
use crate::cli::output::{self, Format, FormatFlag};
use crate::error::{Error, Result};
use crate::files;
use crate::report::Records;
use crate::report::text::{paragraph, percent, table};
use crate::scenario::Draft;

#[derive(Args)]
pub struct PredictCommand {
    /// A CSV table with the columns model, gpu and gpus, and any others of calibration/runs.csv
    table: PathBuf,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    format: FormatFlag,
}

impl PredictCommand {
    pub fn execute(self) -> Result<()> {
        let (name, text) = (self.table.display().to_string(), files::read_text(&self.table)?);
        let predictions = self.study.with_study(|study| study.predict(&name, &text))?;
        let columns = [
            ("model", "model"),
            ("gpu", "gpu"),
            ("gpus", "gpus"),
            ("predicted_step_time_s", "step s"),
            ("predicted_p5_s", "P5"),
            ("predicted_p95_s", "P95"),
            ("step_time_s", "measured"),
            ("predicted_reserved_gib", "GiB"),
            ("predicted_fits", "fits"),
        ];
        print(self.format, &predictions, &columns)
    }
}

#[derive(Args)]
pub struct CollectiveCommand {
    /// A CSV table with the columns op, gpu, gpus and bytes, and any others of calibration/collectives.csv
    #[arg(conflicts_with_all = ["op", "bytes", "on", "network", "network_gbps_per_node"], required_unless_present = "bytes")]
    table: Option<PathBuf>,
    /// all_reduce, all_gather, reduce_scatter, all_to_all or send_recv [default: all_reduce]
    #[arg(long)]
    op: Option<String>,
    /// The whole buffer, such as 1GiB
    #[arg(long, alias = "size", requires = "on")]
    bytes: Option<String>,
    /// The cluster, such as 16xh100
    #[arg(long, value_name = "COUNTxTOPOLOGY")]
    on: Option<String>,
    /// infiniband, roce, efa, ethernet or tcp; the topology's by default
    #[arg(long)]
    network: Option<String>,
    /// All of a node's NICs together; the topology's by default
    #[arg(long, value_name = "GBPS")]
    network_gbps_per_node: Option<crate::units::Gbps>,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    format: FormatFlag,
}

impl CollectiveCommand {
    pub fn execute(self) -> Result<()> {
        let (name, text) = match &self.table {
            Some(path) => (path.display().to_string(), files::read_text(path)?),
            None => ("the flags".into(), self.flags_as_table()?),
        };
        let predictions = self.study.with_study(|study| study.collectives(&name, &text))?;
        let reason = predictions.results.predicted("reason").find_map(Value::as_str);
        if let Some(reason) = reason.filter(|_| self.table.is_none()) {
            return Err(Error::new(reason).usage());
        }
        let columns = [
            ("op", "op"),
            ("gpu", "gpu"),
            ("gpus", "gpus"),
            ("bytes", "bytes"),
            ("predicted_time_us", "µs"),
            ("time_us", "measured"),
            ("predicted_busbw_gbs", "bus GB/s"),
            ("predicted_algorithm", "algorithm"),
        ];
        print(self.format, &predictions, &columns)
    }

    fn flags_as_table(&self) -> Result<String> {
        let mut draft = Draft::default();
        draft.set_cluster(self.on.as_deref().unwrap_or_default(), "--on")?;
        let cluster = draft.scenario()?.cluster;
        if !cluster.mixed.is_empty() {
            return Err(Error::new("a collective takes one kind of node")
                .remedy("name the slower one")
                .at("--on")
                .usage());
        }
        let row = serde_json::json!({
            "op": self.op.as_deref().unwrap_or("all_reduce"),
            "gpu": cluster.topology,
            "gpus": cluster.gpus,
            "bytes": self.bytes,
            "network": self.network,
            "network_gbps_per_node": self.network_gbps_per_node,
        });
        let mut text = Vec::new();
        super::write_csv(&Records::of([row]), &mut text).map_err(Error::new)?;
        String::from_utf8(text).map_err(Error::new)
    }
}

fn print(format: FormatFlag, predictions: &Predictions, columns: &[(&str, &str)]) -> Result<()> {
    let rows = &predictions.results;
    let reasons = || (1..).zip(rows.predicted("reason").map(Value::as_str));
    let time = columns.iter().map(|it| it.0).find(|key| key.starts_with("predicted"));
    let untimed =
        reasons().zip(rows.predicted(time.unwrap_or_default())).filter(|it| it.1.is_null());
    let mut unpredicted = untimed.filter_map(|((number, reason), _)| Some((number, reason?)));
    if !predictions.unread_columns.is_empty() {
        let columns = predictions.unread_columns.join(", ");
        output::tell(&format!("warning: these columns are only passed through: {columns}"));
    }
    if let Some((number, reason)) = unpredicted.next() {
        output::tell(&format!(
            "warning: {} rows have no prediction; the first is row {number}: {reason}",
            1 + unpredicted.count()
        ));
    }
    if format.format == Format::Csv {
        return format.print_csv(|csv| {
            rows.columns().try_for_each(|column| csv.text(column))?;
            csv.end_row()?;
            rows.values().try_for_each(|mut values| {
                values.try_for_each(|value| csv.value(&value))?;
                csv.end_row()
            })
        });
    }
    let for_people = || {
        let shown = |row: serde_json::Map<_, _>| {
            columns
                .iter()
                .filter_map(|(key, title)| Some((title.to_string(), row.get(*key).cloned()?)))
                .collect::<serde_json::Map<_, _>>()
        };
        let titles: Vec<_> = columns.iter().map(|(_, title)| *title).collect();
        let notes: String = reasons()
            .filter_map(|(number, reason)| {
                Some(paragraph("! ", &format!("Row {number}: {}.", reason?)))
            })
            .collect();
        Records::of(rows.iter().map(shown)).table(&titles) + &notes + &scores(predictions)
    };
    format.print(predictions, Records::default, for_people)
}

fn scores(predictions: &Predictions) -> String {
    let Some(score) = &predictions.time_error else { return String::new() };
    let rows: Vec<_> = score
        .groups
        .iter()
        .map(|group| {
            vec![
                group.group.clone(),
                group.rows.to_string(),
                format!("{:.1}%", 100.0 * group.error),
            ]
        })
        .collect();
    let totals = [
        Some(format!("Mean time error {:.1}%", 100.0 * score.error)),
        predictions.covered.map(|share| format!("P5 to P95 covers {}", percent(share))),
        predictions.memory_error.map(|error| format!("mean memory error {}", percent(error))),
    ];
    format!(
        "\n{}{}\n",
        table(&["Measured", "rows", "error"], &rows),
        totals.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )
}
