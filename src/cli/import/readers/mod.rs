//! `import`, with a subcommand for each kind of file.

mod destination;
mod log;
mod nccl;
mod prices;
mod topology;
mod trace;

use std::path::Path;

use clap::{Args, Subcommand};

use self::log::LogFile;
use self::nccl::NcclFile;
use self::prices::PriceFile;
use self::topology::TopologyFiles;
use self::trace::TraceFile;
use crate::error::Result;
use crate::files::read_text;
use crate::hardware::NetworkKind;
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
            Self::Topology(command) => command.execute(),
            Self::Prices(command) => command.execute(),
            Self::Trace(command) => command.execute(),
            Self::Log(command) => command.execute(),
            Self::Nccl(command) => command.execute(),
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
    text.parse::<Gbps>()?.checked("Gb/s")
}
