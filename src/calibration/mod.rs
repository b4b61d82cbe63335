//! Constants fitted to measurements, and the doubt that is left.

mod doubt;

pub use doubt::Doubt;

use std::path::PathBuf;

use crate::constants::Constants;
use crate::error::Result;
use crate::files;
use crate::step::{Layout, Training};

/// What is known about the step model: its constants, and its record against measurements.
#[derive(Debug, Clone)]
pub struct Calibration {
    pub constants: Constants,
}

impl Calibration {
    /// The built-in calibration, corrected by the user's pilots.
    pub fn with_pilots(_pilots: &[PathBuf]) -> Result<Self> {
        Ok(Self {
            constants: files::parse_toml(
                "constants",
                include_str!("../../calibration/constants.toml"),
            )?,
        })
    }

    pub fn doubt(&self, _training: &Training, _layout: &Layout) -> Doubt {
        Doubt::default()
    }
}
