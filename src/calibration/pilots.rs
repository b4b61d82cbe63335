//! Whatever users pass as a pilot: tables, logs and earlier calibrations.

use std::path::PathBuf;

use super::measurements::Measurements;
use super::stored::CalibrationFile;
use crate::error::Result;
use crate::files::{self, Document};
use crate::scenario::Draft;

/// The calibrations among `paths`, joined, and the measurements among them.
pub fn read(
    paths: &[PathBuf],
    _jobs: &[Draft],
    built_in: &CalibrationFile,
) -> Result<(CalibrationFile, Measurements)> {
    let (mut stored, mut measurements) = (CalibrationFile::default(), Measurements::default());
    for path in paths {
        let document = Document { name: path.display().to_string(), text: files::read_text(path)? };
        match CalibrationFile::read(&document)? {
            Some(file) => stored = stored.with(file),
            None => measurements.add_table(&document.name, &document.text, &built_in.constants)?,
        }
    }
    Ok((stored, measurements))
}
