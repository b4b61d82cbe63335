//! The fitted constants of the step model, and the things that they belong to.
//!
//! A constant's value is the product of its entries under every scope that applies: `all` holds
//! the base value, and an architecture, a GPU, a link kind, a stack or a year of it holds a factor.

use std::collections::BTreeMap;

use enum_map::{Enum, EnumMap};
use serde::{Deserialize, Serialize};

/// Each is described, with its starting value, in `calibration/priors.toml`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Enum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Constant {
    // Matrix multiplication
    MatmulEfficiency,
    Fp32Efficiency,
    Tf32Efficiency,
    Fp8Efficiency,
    BlockScaledEfficiency,
    Fp4Efficiency,
    MatmulRampDepth,
    WaveLoss,
    ExpertEfficiency,
    ConvolutionEfficiency,
    // Attention
    AttentionEfficiency,
    PortableAttentionEfficiency,
    AttentionRampKeys,
    NarrowHeadEfficiency,
    Fp8AttentionSpeedup,
    ScoreTraffic,
    RingAttentionTraffic,
    // Memory traffic
    MemoryEfficiency,
    PointwiseGbPerS,
    ConvolutionGbPerS,
    KernelFloorUs,
    PointwiseTraffic,
    NormTraffic,
    CompiledTraffic,
    BatchNormTraffic,
    TransposeTraffic,
    LossTraffic,
    ChunkedLossTraffic,
    RoutingTraffic,
    CastTraffic,
    RowwiseCastTraffic,
    BlockCastTraffic,
    Fp4CastTraffic,
    WeightCastTraffic,
    AccumulationTraffic,
    AdapterTraffic,
    DequantizeTraffic,
    ShardCopyTraffic,
    OptimizerTraffic,
    RecomputeShare,
    // The host
    LaunchUs,
    CompiledLaunches,
    CollectiveLaunches,
    ExpertLaunches,
    RoutingStallUs,
    MicroBatchOverheadUs,
    StepOverheadMs,
    // Overlap
    TensorExposed,
    AsyncTensorExposed,
    ContextExposed,
    ExpertExposed,
    GradientExposed,
    ShardExposed,
    Interference,
    DispatchTraffic,
    CollectiveSlowdown,
    SendStallUs,
    Jitter,
    // Collectives
    CollectiveBaseUs,
    LocalHopScale,
    ProxiedHopScale,
    NetworkHopScale,
    NetworkStartUs,
    PipelineRamp,
    NvlinkEfficiency,
    SmallGroupLoss,
    InSwitchEfficiency,
    InSwitchUs,
    PcieEfficiency,
    PcieGroupEfficiency,
    SocketBandwidth,
    NetworkEfficiency,
    FullNodeEfficiency,
    RingNics,
    LowLatencyBandwidth,
    Ll128Bandwidth,
    TreeBandwidth,
    DeepTreeBandwidth,
    GatherBandwidth,
    DirectBandwidth,
    AllToAllBandwidth,
    PeerUs,
    SendBandwidth,
    // Memory
    ActivationMemory,
    EagerActivationMemory,
    BackwardMemory,
    LogitBytes,
    ChunkedLogitBytes,
    ShardedAdapterCheckpoints,
    GatheredLayers,
    Fragmentation,
}

/// The value of every constant for one pairing of hardware and software.
pub type Values = EnumMap<Constant, f64>;

/// Entries by scope, such as `gpu h100-sxm` or `since megatron 2025`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Constants(pub BTreeMap<String, BTreeMap<Constant, f64>>);

impl Constants {
    pub fn values(&self, scopes: &[String]) -> Values {
        let mut values = Values::from_fn(|_| 1.0);
        for (&constant, factor) in scopes.iter().filter_map(|scope| self.0.get(scope)).flatten() {
            values[constant] *= factor;
        }
        values
    }

    /// These constants, with each entry of `factors` multiplied in.
    #[must_use]
    pub fn times(mut self, factors: &Self) -> Self {
        for (scope, entries) in &factors.0 {
            entries.iter().for_each(|(&constant, &factor)| self.scale(scope, constant, factor));
        }
        self
    }

    /// Multiplies one entry by `factor`.
    pub fn scale(&mut self, scope: &str, constant: Constant, factor: f64) {
        *self.0.entry(scope.to_owned()).or_default().entry(constant).or_insert(1.0) *= factor;
    }
}
