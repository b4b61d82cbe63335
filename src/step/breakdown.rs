//! Where a step's time goes.

use enum_map::{Enum, EnumMap};
use serde::Serialize;

use crate::workload::Axis;

/// Communication counts only where it is exposed, or where it slows the kernels beside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Enum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Compute,
    Optimizer,
    /// The GPU waits for the host to launch kernels.
    Host,
    TensorComm,
    ContextComm,
    ExpertComm,
    DataComm,
    PipelineComm,
    Offload,
    /// The stage waits for other stages, or for slower ranks.
    Bubble,
    InputStall,
}

impl Activity {
    pub fn title(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Optimizer => "optimizer",
            Self::Host => "host launches",
            Self::TensorComm => "tensor-parallel communication",
            Self::ContextComm => "context-parallel communication",
            Self::ExpertComm => "expert communication",
            Self::DataComm => "data-parallel communication",
            Self::PipelineComm => "pipeline transfers",
            Self::Offload => "offload to the host",
            Self::Bubble => "bubble",
            Self::InputStall => "input stall",
        }
    }
}

impl From<Axis> for Activity {
    fn from(axis: Axis) -> Self {
        match axis {
            Axis::Tensor | Axis::ExpertTensor => Self::TensorComm,
            Axis::Context => Self::ContextComm,
            Axis::Expert => Self::ExpertComm,
        }
    }
}

/// Seconds by activity.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Breakdown(pub EnumMap<Activity, f64>);

impl Breakdown {
    pub fn total(&self) -> f64 {
        self.0.values().sum()
    }

    pub fn add(&mut self, activity: Activity, seconds: f64) {
        self.0[activity] += seconds;
    }

    pub fn add_scaled(&mut self, other: &Self, factor: f64) {
        self.0
            .values_mut()
            .zip(other.0.values())
            .for_each(|(sum, seconds)| *sum += factor * seconds);
    }

    /// The activity that takes longest.
    pub fn bottleneck(&self) -> Activity {
        self.0.iter().max_by(|a, b| a.1.total_cmp(b.1)).map_or(Activity::Compute, |(most, _)| most)
    }
}
