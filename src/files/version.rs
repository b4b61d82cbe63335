//! The version of the files that runcast writes and reads back.

use crate::error::{Error, Result};

/// The format version that this release writes into scenarios, topologies and calibrations.
const FORMAT_VERSION: u32 = 1;

/// The `version` key of a stored file. A file without one has version 1.
#[derive(
    Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "u32")]
pub struct Version(u32);

impl Default for Version {
    fn default() -> Self {
        Self(FORMAT_VERSION)
    }
}

impl TryFrom<u32> for Version {
    type Error = Error;

    fn try_from(version: u32) -> Result<Self> {
        if version == FORMAT_VERSION {
            return Ok(Self(version));
        }
        Err(Error::new(format!("format version {version} is not known to this release"))
            .remedy("upgrade runcast"))
    }
}
