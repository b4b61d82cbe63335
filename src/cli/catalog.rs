//! `list` and `show`.

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Value, json};

use super::output::FormatFlag;
use crate::catalog::{self, Shelf};
use crate::error::{Error, Result};
use crate::hardware::{Gpu, Topology};
use crate::market::Provider;
use crate::report::Records;
use crate::workload::Stack;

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
                &[
                    "provider",
                    "gpu",
                    "on_demand_usd_per_node_hour",
                    "spot_usd_per_node_hour",
                    "date",
                ],
            ),
            Self::Stacks => (
                &catalog::STACKS,
                &["name", "title", "first_year", "newest_year", "zero_stages", "tensor_parallel"],
            ),
        }
    }

    /// The entries that a name stands for: one, or a provider's offers.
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
pub struct ListCommand {
    #[arg(value_enum, ignore_case = true)]
    kind: Kind,
    #[command(flatten)]
    format: FormatFlag,
}

impl ListCommand {
    pub fn execute(self) -> Result<()> {
        let (shelf, columns) = self.kind.listing();
        let entries = shelf
            .names()
            .into_iter()
            .map(|name| self.kind.entries(name))
            .collect::<Result<Vec<_>>>()?
            .concat();
        self.format.print(
            &entries,
            || Records::of(&entries),
            || Records::of(&entries).table(columns),
        )
    }
}

#[derive(Args)]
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
        let misnamed = |error: Error| {
            if catalog::looks_like_a_path(&self.name) { error } else { error.usage() }
        };
        let entries = self.kind.entries(&self.name).map_err(misnamed)?;
        let whole = if matches!(self.kind, Kind::Offers) {
            json!({"offers": entries})
        } else {
            json!(entries.first())
        };
        self.format.print(&whole, || Records::of(&entries), || Records::of(&entries).listing())
    }
}
