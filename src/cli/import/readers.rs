//! `import`, with a subcommand for each kind of file.

use std::path::{Path, PathBuf};
use std::slice;

use clap::{Args, Subcommand};
use serde_json::json;

use super::result::{Destination, Imported, to_toml};
use crate::cli::catalog::joined;
use crate::error::{Error, Result};
use crate::files::read_text;
use crate::hardware::NetworkKind;
use crate::import::{self, Basis, NcclHints, PriceHints, Survey};
use crate::market::Profile;
use crate::network::Collective;
use crate::report::text::figure;
use crate::units::Gbps;

#[derive(Subcommand)]
pub enum Reader {
    /// `nvidia-smi topo -m`, NCCL topology XML or Slurm topology.conf, for --on
    Topology(TopologyFiles),
    /// A SkyPilot catalog, AWS spot price history or a spreadsheet of quotes, for --provider
    Prices(PriceFile),
    /// A history of spot capacity, fitted as a profile for market.capacity.profile
    Trace(TraceFile),
    /// A Megatron, NeMo, torchtitan or Hugging Face Trainer log, as a scenario and a pilot
    Log(LogFile),
    /// The output of nccl-tests, for --pilot and `calibrate`, or as CSV for `collective`
    Nccl(NcclFile),
}

impl Reader {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Topology(it) => it.to.deliver(&it.files, || it.import()),
            Self::Prices(it) => it.to.deliver(slice::from_ref(&it.file), || it.import()),
            Self::Trace(it) => it.to.deliver(slice::from_ref(&it.file), || it.import()),
            Self::Log(it) => it.to.deliver(slice::from_ref(&it.file), || it.import()),
            Self::Nccl(it) => it.to.deliver(slice::from_ref(&it.file), || it.import()),
        }
    }
}

/// A file's name and text.
fn open(path: &Path) -> Result<(String, String)> {
    Ok((path.display().to_string(), read_text(path)?))
}

#[derive(Args)]
struct NetworkFlags {
    /// The network between nodes: infiniband, roce, efa, ethernet or tcp
    #[arg(long, value_name = "KIND")]
    network: Option<NetworkKind>,
    /// All of a node's NICs together, such as 3200 or 3.2Tb/s
    #[arg(long, alias = "network-gbps-per-node", value_name = "RATE", value_parser = network_rate)]
    network_gbps: Option<Gbps>,
}

fn network_rate(text: &str) -> Result<Gbps> {
    crate::error::within("Gb/s", text.parse::<Gbps>()?.0, 0.01..=1e6).map(Gbps)
}

#[derive(Args)]
pub struct TopologyFiles {
    /// One file, or a machine's and then its cluster's
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The GPU or its usual topology, which no such file names
    #[arg(long, value_name = "NAME")]
    gpu: String,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    to: Destination,
}

impl TopologyFiles {
    fn import(&self) -> Result<Imported> {
        let mut survey = Survey::new(&self.gpu).map_err(|error| error.at("--gpu").usage())?;
        for file in &self.files {
            let (name, text) = open(file)?;
            survey.add(&name, &text)?;
        }
        survey.set_network(self.network.network, self.network.network_gbps)?;
        let (mut toml, mut assumed, mut section) = (String::new(), Vec::new(), String::new());
        for line in to_toml(&survey.topology)?.lines() {
            if let Some(name) = line.strip_prefix('[') {
                section = name.replace(']', ".");
            }
            let key = line.split_once(" = ").map(|(key, _)| format!("{section}{key}"));
            toml += &match key.filter(|key| !["version", "source", "note"].contains(&&**key)) {
                Some(key) if survey.read.contains(&*key) => format!("{line:30} # read\n"),
                Some(key) => {
                    assumed.push(key);
                    format!("{line:30} # assumed\n")
                }
                None => format!("{line}\n"),
            };
        }
        let (topology, islands) = (&survey.topology, &survey.nvlink_islands);
        let summary = format!(
            "{} of {} {}, with NVLink islands of {islands:?} and {} Gb/s of {}{}.",
            topology.nodes.map_or("Nodes".into(), |nodes| format!("{nodes} nodes")),
            topology.gpus_per_node,
            topology.gpu,
            topology.network.gbps_per_node.0,
            topology.network.kind,
            if survey.read.contains("network.gbps_per_node") {
                ""
            } else {
                " (assumed; --network-gbps states it)"
            },
        );
        let findings = json!({
            "nvlink_islands": islands,
            "read": survey.read,
            "assumed": assumed,
            "notes": survey.notes,
        });
        let json = joined(json!(topology), &findings);
        Ok(Imported { summary, notes: survey.notes, toml, rows: vec![json.clone()], json })
    }
}

#[derive(Args)]
pub struct PriceFile {
    file: PathBuf,
    /// Whose prices they are; a built-in provider lends its billing rules
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// What a spreadsheet's prices are for, where its headings do not say: gpu or node
    #[arg(long, value_name = "UNIT")]
    per: Option<Basis>,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    to: Destination,
}

impl PriceFile {
    fn import(&self) -> Result<Imported> {
        let (name, text) = open(&self.file)?;
        let hints = PriceHints {
            provider: self.provider.clone(),
            per: self.per,
            network: self.network.network,
            network_gbps_per_node: self.network.network_gbps,
        };
        let import::Prices { provider, notes } = import::prices(&name, &text, &hints)?;
        let gpus: std::collections::BTreeSet<_> =
            provider.offers.iter().map(|offer| &*offer.gpu).collect();
        Ok(Imported {
            summary: format!(
                "{} offers of {}.",
                provider.offers.len(),
                Vec::from_iter(gpus).join(", ")
            ),
            toml: to_toml(&provider)?,
            json: json!(provider),
            rows: provider
                .offers
                .iter()
                .map(|offer| json!(crate::market::Offer { spot_history: None, ..offer.clone() }))
                .collect(),
            notes,
        })
    }
}

#[derive(Args)]
pub struct TraceFile {
    file: PathBuf,
    /// The nodes that the job needs at once
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    nodes: u32,
    /// The zone to keep, of a table that has several
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,
    #[command(flatten)]
    to: Destination,
}

impl TraceFile {
    fn import(&self) -> Result<Imported> {
        let (name, text) = open(&self.file)?;
        let import::History { trace, form, mut notes } =
            import::history(&name, &text, self.zone.as_deref())?;
        let mut profile = Profile::fit(&trace, self.nodes).map_err(|error| error.at(&name))?;
        profile.source = Some(import::file_name(&name).into());
        let zone = &profile.zones[0];
        let (hours, most) = (trace.length().hours(), trace.nodes.iter().max().unwrap_or(&0));
        let (share, losses) = (zone.availability(), zone.interruptions());
        let summary = format!(
            "Read {form}: {} h in ticks of {}, with up to {most} nodes. A job of {} has \
                 its nodes {:.1}% of the time and loses them {losses:.0} times.",
            figure(hours),
            trace.tick,
            self.nodes,
            100.0 * share,
        );
        if losses < 10.0 {
            notes.push("So few losses say little about the risk.".into());
        }
        let found = json!({
            "form": form,
            "hours": hours,
            "tick_s": trace.tick.secs(),
            "most_nodes": most,
            "nodes": self.nodes,
            "availability": share,
            "interruptions": losses,
        });
        Ok(Imported {
            summary,
            notes,
            toml: to_toml(&profile)?,
            json: joined(found.clone(), &json!({"profile": profile})),
            rows: vec![found],
        })
    }
}

#[derive(Args)]
pub struct LogFile {
    file: PathBuf,
    #[command(flatten)]
    to: Destination,
}

impl LogFile {
    fn import(&self) -> Result<Imported> {
        let (name, text) = open(&self.file)?;
        let log = import::training_log(&name, &text)?.ok_or_else(|| {
            Error::new("holds no timed training steps")
                .remedy(
                    "give the output of Megatron, NeMo, torchtitan or the \
                     Hugging Face Trainer, or its trainer_state.json",
                )
                .at(&name)
        })?;
        let pause = |what, seconds: Option<f64>| {
            seconds
                .map(|seconds| format!(" {what} takes {} s.", figure(seconds)))
                .unwrap_or_default()
        };
        let summary = format!(
            "A step takes {}{} s, over {} steps.{}{}",
            if log.upper_bound { "at most " } else { "" },
            figure(log.step_time_s),
            log.steps_measured,
            pause("An evaluation", log.evaluation_time_s),
            pause("A save", log.save_time_s),
        );
        Ok(Imported {
            summary,
            toml: to_toml(&log.scenario())?,
            json: json!(log),
            rows: vec![json!(log)],
            notes: log.notes,
        })
    }
}

#[derive(Args)]
pub struct NcclFile {
    file: PathBuf,
    /// The collective, such as all_reduce, where the output does not name it or names several
    #[arg(long, value_name = "NAME")]
    op: Option<Collective>,
    /// The GPU or its topology, where the output's name for it is not known
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,
    /// The ranks, where the output does not list them
    #[arg(long, value_name = "COUNT")]
    gpus: Option<u32>,
    /// The ranks on each node, where the output does not list them
    #[arg(long, value_name = "COUNT")]
    gpus_per_node: Option<u32>,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    to: Destination,
}

impl NcclFile {
    fn import(&self) -> Result<Imported> {
        let (name, text) = open(&self.file)?;
        let hints = NcclHints {
            op: self.op,
            gpu: self.gpu.clone(),
            gpus: self.gpus,
            gpus_per_node: self.gpus_per_node,
            network: self.network.network,
            network_gbps_per_node: self.network.network_gbps,
        };
        let timings = import::nccl(&name, &text, &hints)?.ok_or_else(|| {
            Error::new("holds no table of nccl-tests")
                .remedy("give the output of a program such as all_reduce_perf")
                .at(&name)
        })?;
        let tables = timings.chunk_by(|a, b| (a.op, a.gpus) == (b.op, b.gpus)).map(|rows| {
            let best = rows.iter().map(|row| row.busbw_gbs).fold(0.0, f64::max);
            format!(
                "{} on {} {}: {} sizes, up to {best} GB/s.",
                rows[0].op,
                rows[0].gpus,
                rows[0].gpu,
                rows.len()
            )
        });
        let is_vague =
            timings.iter().any(|row| row.network.is_none() || row.network_gbps_per_node.is_none());
        let note = "The GPU's usual network is assumed, as far as \
             --network and --network-gbps do not state it.";
        let json = json!({"collectives": timings});
        Ok(Imported {
            summary: tables.collect::<Vec<_>>().join(" "),
            notes: Vec::from_iter(is_vague.then(|| note.into())),
            toml: to_toml(&json)?,
            rows: timings.iter().map(|timing| json!(timing)).collect(),
            json,
        })
    }
}
