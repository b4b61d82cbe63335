//! Reading users' files, and writing ours whole or not at all.

mod dates;
mod document;
mod numbers;
mod output;
mod table;
mod terminal;
mod tree;

pub use dates::{moment, moments};
pub use document::{Document, is_json, parse_toml, python_json};
pub use output::OutputFile;
pub use table::{Row, Start, Table, column_name};
pub use terminal::{plain, short_lines};
pub use tree::{from_text, from_tree};

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

/// The largest file that is read.
pub const MAX_FILE_MIB: u64 = 256;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let failed = |cause: std::io::Error| {
        Error::new(format!("cannot be read: {cause}"))
            .remedy("check the path, and that it is a text file saved as UTF-8")
            .at(path.display())
    };
    let too_large = || {
        Error::new(format!("is larger than the limit of {MAX_FILE_MIB} MiB"))
            .remedy("cut it down to the part that matters")
            .at(path.display())
    };
    let limit = MAX_FILE_MIB << 20;
    let file = std::fs::File::open(path).map_err(failed)?;
    if file.metadata().map_err(failed)?.len() > limit {
        return Err(too_large());
    }
    // A pipe or a device reports no length, so the read is bounded too.
    let mut text = String::new();
    encoding_rs_io::DecodeReaderBytes::new(file.take(limit + 1))
        .read_to_string(&mut text)
        .map_err(failed)?;
    if text.len() as u64 > limit {
        return Err(too_large());
    }
    if text.trim().is_empty() {
        return Err(Error::new("is empty").remedy("check how it was made").at(path.display()));
    }
    if text.bytes().skip(1).step_by(2).take(4).all(|byte| byte == 0) && text.contains('\0') {
        return Err(failed(std::io::Error::other(
            "it is binary, or UTF-16 without a byte order mark",
        )));
    }
    Ok(terminal::without_fence(text))
}

/// The format version that this release writes into scenarios, topologies and calibrations.
pub const FORMAT_VERSION: u32 = 1;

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
