//! `list` and `show`.

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Value, json};

use super::output::FormatFlag;
use crate::catalog::{self, Shelf};
use crate::error::{Error, Result};
use crate::hardware::{Gpu, Topology};
use crate::market::{Profile, Provider, ZoneProfile};
use crate::report::Records;
use crate::workload::Stack;

/// More entries than this, such as an imported catalog's, are shown as a table.
const MOST_IN_FULL: usize = 20;

#[derive(ValueEnum, Clone, Copy)]
enum Kind {
    #[value(alias = "model")]
    Models,
    #[value(alias = "gpu")]
    Gpus,
    #[value(alias = "topology")]
    Topologies,
    #[value(aliases = ["offer", "provider", "providers"])]
    Offers,
    #[value(alias = "stack")]
    Stacks,
    #[value(alias = "profile")]
    Profiles,
}

impl Kind {
    /// Its shelf, and the columns of its table.
    fn listing(self) -> (&'static Shelf, &'static [&'static str]) {
        match self {
            Self::Models => (
                &catalog::MODELS,
                &[
                    "name",
                    "kind",
                    "parameters",
                    "active_parameters",
                    "seq_len",
                    "global_batch",
                    "date",
                ],
            ),
            Self::Gpus => (
                &catalog::GPUS,
                &[
                    "name",
                    "memory_gb",
                    "memory_gb_per_s",
                    "fp16_tflops",
                    "fp8_tflops",
                    "power_w",
                    "date",
                ],
            ),
            Self::Topologies => (
                &catalog::TOPOLOGIES,
                &[
                    "name",
                    "gpu",
                    "gpus_per_node",
                    "nvlink.kind",
                    "network.kind",
                    "network.gbps_per_node",
                ],
            ),
            Self::Offers => (
                &catalog::PROVIDERS,
                &["provider", "region", "gpu", "on_demand", "spot", "reserved", "status", "date"],
            ),
            Self::Profiles => (
                &catalog::PROFILES,
                &["profile", "name", "gpu", "nodes", "hours", "availability", "interruptions"],
            ),
            Self::Stacks => (
                &catalog::STACKS,
                &["name", "title", "first_year", "newest_year", "zero_stages", "tensor_parallel"],
            ),
        }
    }

    fn table(self, entries: &[Value]) -> String {
        let columns = self.listing().1;
        if !matches!(self, Self::Offers) {
            return Records::of(entries).table(columns);
        }
        let brief = |offer: &Value| {
            let mut brief = offer.clone();
            for tier in ["on_demand", "spot", "reserved"] {
                let usd = offer[format!("{tier}_usd_per_node_hour")].as_f64();
                brief[tier] = usd.map(|usd| format!("{usd:.2}")).into();
            }
            let gpu = offer["gpu"].as_str().unwrap_or_default();
            joined(brief, &json!({"gpu": format!("{}x{gpu}", offer["gpus_per_node"])}))
        };
        Records::of(entries.iter().map(brief)).table(columns) + "Prices are USD a node-hour.\n"
    }

    /// The entries that a name stands for: one, a provider's offers or a profile's zones.
    fn entries(self, name: &str) -> Result<Vec<Value>> {
        Ok(match self {
            Self::Models => {
                let (name, spec) = crate::import::model(name)?;
                let model = spec.complete(name.clone()).map_err(|error| error.at(name))?;
                let counts = json!({"name": model.name, "parameters": model.parameters(), "active_parameters": model.active_parameters()});
                vec![joined(counts, &model)]
            }
            Self::Gpus => {
                vec![json!(Gpu::load(name).or_else(|error| {
                    Topology::load(name).map(|(_, gpu)| gpu).map_err(|_| error)
                })?)]
            }
            Self::Topologies => vec![json!(Topology::load(name)?.0)],
            Self::Stacks => vec![json!(Stack::load(name)?)],
            Self::Profiles => {
                let profile = Profile::load(name)?;
                let zone = |zone: &ZoneProfile| {
                    json!({
                        "profile": name,
                        "name": zone.name,
                        "provider": profile.provider,
                        "gpu": profile.gpu,
                        "gpus_per_node": profile.gpus_per_node,
                        "nodes": zone.nodes,
                        "hours": zone.hours(),
                        "availability": zone.availability(),
                        "interruptions": zone.interruptions(),
                        "source": profile.source,
                    })
                };
                profile.zones.iter().map(zone).collect()
            }
            Self::Offers => {
                let provider = Provider::load(name)?;
                provider
                    .offers
                    .iter()
                    .map(|offer| joined(json!({"provider": provider.name}), offer))
                    .collect()
            }
        })
    }
}

pub fn joined(mut first: Value, rest: &impl Serialize) -> Value {
    if let (Value::Object(first), Value::Object(rest)) = (&mut first, json!(rest)) {
        first.extend(rest);
    }
    first
}

#[derive(Args)]
#[command(arg_required_else_help = true, after_help = "Example:\n  runcast list models")]
pub struct ListCommand {
    #[arg(value_enum, ignore_case = true)]
    kind: Kind,
    #[command(flatten)]
    format: FormatFlag,
}

impl ListCommand {
    pub fn execute(self) -> Result<()> {
        let entries = self.entries()?;
        self.format.print(&entries, || Records::of(&entries), || self.kind.table(&entries))
    }

    pub fn entries(&self) -> Result<Vec<Value>> {
        let (shelf, _) = self.kind.listing();
        let entries = shelf.names().into_iter().map(|name| self.kind.entries(name));
        Ok(entries.collect::<Result<Vec<_>>>()?.concat())
    }
}

#[derive(Args)]
#[command(arg_required_else_help = true, after_help = "Example:\n  runcast show gpu h100")]
pub struct ShowCommand {
    #[arg(value_enum, ignore_case = true)]
    kind: Kind,
    /// A built-in name or a file
    name: String,
    #[command(flatten)]
    format: FormatFlag,
}

impl ShowCommand {
    pub fn execute(self) -> Result<()> {
        let entries = self.entries()?;
        let text = || match entries.len() {
            ..=MOST_IN_FULL => Records::of(&entries).listing(),
            _ => self.kind.table(&entries),
        };
        self.format.print(&self.whole(&entries), || Records::of(&entries), text)
    }

    pub fn entries(&self) -> Result<Vec<Value>> {
        let misnamed = |error: Error| {
            if catalog::looks_like_a_path(&self.name) { error } else { error.usage() }
        };
        self.kind.entries(&self.name).map_err(misnamed)
    }

    /// As `--format json` prints them.
    pub fn whole(&self, entries: &[Value]) -> Value {
        match self.kind {
            Kind::Offers => json!({"offers": entries}),
            Kind::Profiles => json!({"zones": entries}),
            _ => json!(entries.first()),
        }
    }
}
