//! A calibration as a file.

use serde::{Deserialize, Serialize};

use super::doubt::Pilot;
use super::record::Record;
use crate::constants::Constants;
use crate::error::{Error, Result, within};
use crate::files::{Document, Version};

const HEADER: &str = "# Written by `runcast calibrate`; pass it to --pilot.\n";

/// With a record, the constants stand alone. Without one, they are factors on the built-in ones.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationFile {
    #[serde(default)]
    pub version: Version,
    pub constants: Constants,
    pub record: Option<Record>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pilots: Vec<Pilot>,
}

impl CalibrationFile {
    /// None for text that is not meant as a calibration.
    pub fn read(document: &Document) -> Result<Option<Self>> {
        let opens_constants = |line: &str| {
            let line = line.trim_start().to_lowercase();
            line.starts_with("[constants") || line.starts_with("\"constants\"")
        };
        if !document.text.starts_with(HEADER.trim_end())
            && !document.text.lines().any(opens_constants)
        {
            return Ok(None);
        }
        let file: Self = document.parse()?;
        file.validate().map_err(|error| document.locate(error))?;
        Ok(Some(file))
    }

    fn validate(&self) -> Result<()> {
        let misses = self.pilots.iter().flat_map(|pilot| [&pilot.miss_before, &pilot.miss_after]);
        let widths = self.record.iter().flat_map(|record| {
            record
                .sd
                .values()
                .flat_map(|widths| widths.values())
                .chain(record.shares.values())
                .chain(record.stacks.values())
        });
        misses.into_iter().try_for_each(|&miss| within("pilots", miss, 1e-3..=1e3).map(drop))?;
        widths.into_iter().try_for_each(|&width| within("record", width, 1e-4..=3.0).map(drop))?;
        self.constants.0.iter().try_for_each(|(scope, factors)| {
            factors.values().try_for_each(|&factor| {
                within(&format!("constants.{scope}"), factor, 1e-5..=1e5).map(drop)
            })
        })
    }

    /// This calibration with a later one on top.
    #[must_use]
    pub fn with(mut self, later: Self) -> Self {
        if later.record.is_some() {
            return later;
        }
        self.pilots.extend(later.pilots);
        Self { constants: self.constants.times(&later.constants), ..self }
    }

    /// Four significant figures are more than the measurements hold, and factors of 1 say nothing.
    pub fn rounded(mut self) -> Self {
        let round = |value: &mut f64| *value = format!("{value:.3e}").parse().unwrap_or(*value);
        for (scope, factors) in &mut self.constants.0 {
            factors.values_mut().for_each(round);
            factors.retain(|_, factor| scope == "all" || (*factor - 1.0).abs() > 5e-4);
        }
        self.constants.0.retain(|_, factors| !factors.is_empty());
        if let Some(record) = &mut self.record {
            record
                .sd
                .values_mut()
                .flat_map(|widths| widths.values_mut())
                .chain(record.shares.values_mut())
                .chain(record.stacks.values_mut())
                .for_each(round);
        }
        self
    }

    pub fn to_toml(&self) -> Result<String> {
        Ok(format!("{HEADER}{}", toml::to_string(self).map_err(Error::new)?))
    }
}
