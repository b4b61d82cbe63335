//! Large whole numbers with a suffix: `10B` tokens.

use std::{fmt, str::FromStr};

use crate::error::{Error, Result};

/// Above this a float no longer holds every whole number.
const LARGEST: f64 = 9e15;

const SUFFIXES: [(&str, f64); 6] =
    [("T", 1e12), ("B", 1e9), ("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1.0)];

/// A positive whole number, written plainly or like `50k`, `1.5M`, `10B` or `2T`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, serde::Serialize, schemars::JsonSchema)]
pub struct Count(#[schemars(with = "super::NumberOrText")] pub u64);

impl FromStr for Count {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let whole = |value: &f64| (value - value.round()).abs() <= 1e-9 * value;
        let value = super::scaled(text, &SUFFIXES).filter(|v| (1.0..=LARGEST).contains(v));
        value.filter(whole).map(|value| Self(value.round() as u64)).ok_or_else(|| {
            Error::new(format!("`{text}` is not a whole number from 1 to 9000T"))
                .remedy("write it like 2500, 50k, 1.5M, 10B or 2T")
        })
    }
}

/// Three significant figures, for reading.
impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.0 as f64;
        match SUFFIXES.iter().find(|(_, scale)| value >= *scale && value >= 1e4) {
            Some((suffix, scale)) => {
                let places = 10f64.powi(2 - (value / scale).log10().floor() as i32);
                write!(f, "{}{suffix}", (value / scale * places).round() / places)
            }
            None => write!(f, "{}", self.0),
        }
    }
}

impl<'de> serde::Deserialize<'de> for Count {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::names::from_text(input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_scale_in_any_case() {
        for text in ["1.5B", "1500m", "1.5e9", "1_500_000_000"] {
            assert_eq!(text.parse(), Ok(Count(1_500_000_000)), "{text}");
        }
        assert_eq!(Count(8_030_261_248).to_string(), "8.03B");
    }

    #[test]
    fn only_positive_whole_numbers_pass() {
        for text in ["0", "-5", "1.5", "nan", "inf", "1e30", "10X", ""] {
            assert!(text.parse::<Count>().is_err(), "{text}");
        }
    }
}
