//! Typed quantities, as users write them: `30min`, `100B`, `400Gb/s`.

mod count;
mod time;

pub use count::Count;
pub use time::{Time, TimeOrAuto};

use crate::error::{Error, Result, within};

/// Bytes in a gibibyte.
pub const GIB: f64 = (1u64 << 30) as f64;

/// Splits `1.5 h` into its number and the rest.
pub fn split_number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let bytes = text.as_bytes();
    let in_number = |at: usize| match bytes[at] {
        b'0'..=b'9' | b'.' | b'_' | b'+' | b'-' => true,
        b'e' | b'E' => {
            bytes.get(at + 1).is_some_and(|next| matches!(next, b'0'..=b'9' | b'+' | b'-'))
        }
        _ => false,
    };
    let end = (0..bytes.len()).find(|&at| !in_number(at)).unwrap_or(bytes.len());
    let number: f64 = text[..end].replace('_', "").parse().ok()?;
    number.is_finite().then(|| (number, text[end..].trim_start()))
}

/// A number times the factor of its unit, which is matched in any case.
fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = split_number(text)?;
    units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).map(|(_, scale)| number * scale)
}

/// Bytes from `512`, `4KB` or `16MiB`.
pub fn parse_bytes(text: &str) -> Result<f64> {
    let (kib, mib, tib) = (1024.0, GIB / 1024.0, GIB * 1024.0);
    let decimal = [("", 1.0), ("b", 1.0), ("kb", 1e3), ("mb", 1e6), ("gb", 1e9), ("tb", 1e12)];
    let binary = [("kib", kib), ("mib", mib), ("gib", GIB), ("tib", tib)];
    let bytes = scaled(text, &decimal).or_else(|| scaled(text, &binary));
    bytes.filter(|bytes| (0.0..=1e18).contains(bytes)).ok_or_else(|| {
        Error::new(format!("`{text}` is not a size")).remedy("write it like 4096, 25MB or 1GiB")
    })
}

/// Reads US dollars from a number, or from text such as `$2000`, `100k` or `1.5M`.
pub fn dollars<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    use serde_json::Value;
    let amount = |text: &str| {
        let units = [("", 1.0), ("usd", 1.0), ("k", 1e3), ("m", 1e6), ("b", 1e9)];
        scaled(text.trim().trim_start_matches('$'), &units)
    };
    let value: Value = serde::Deserialize::deserialize(input)?;
    match value.as_f64().or_else(|| amount(value.as_str()?)) {
        None if !value.is_null() => Err(serde::de::Error::custom(
            Error::new(format!("{value} is not an amount of dollars"))
                .remedy("write it like 2.69, 2000, 100k or 1.5M"),
        )),
        usd => Ok(usd),
    }
}

/// A network rate in gigabits a second: a bare number, `400Gb/s`, `3.2Tb/s` or `50GB/s`.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, serde::Serialize, schemars::JsonSchema)]
pub struct Gbps(#[schemars(with = "NumberOrText")] pub f64);

impl Gbps {
    /// The rate, unless no network has it.
    pub(crate) fn checked(self, key: &str) -> Result<Self> {
        within(key, self.0, 0.01..=1e6).map(Self)
    }
}

/// How a schema describes a quantity whose unit is optional.
#[derive(schemars::JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) enum NumberOrText {
    Number(f64),
    Text(String),
}

impl std::str::FromStr for Gbps {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Here case matters: a capital B is a byte.
        let bits = if text.contains("B/s") { 8.0 } else { 1.0 };
        let per_second = [("", 1.0), ("mb/s", 1e-3), ("gb/s", 1.0), ("tb/s", 1e3)];
        let short = [("mbps", 1e-3), ("gbps", 1.0), ("tbps", 1e3), ("g", 1.0)];
        let rate = scaled(text, &per_second).or_else(|| scaled(text, &short));
        rate.map(|rate| Self(rate * bits)).ok_or_else(|| {
            Error::new(format!("`{text}` is not a network rate")).remedy("write it like 400Gb/s")
        })
    }
}

impl<'de> serde::Deserialize<'de> for Gbps {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::names::from_text(input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capital_b_is_a_byte() {
        for text in ["400", "400Gb/s", "400 gbps", "0.4Tb/s", "50GB/s"] {
            assert_eq!(text.parse(), Ok(Gbps(400.0)), "{text}");
        }
    }

    #[test]
    fn sizes_are_decimal_or_binary() {
        assert_eq!(parse_bytes("1.5 kB"), Ok(1500.0));
        assert_eq!(parse_bytes("16MiB"), Ok(16_777_216.0));
        assert!(parse_bytes("-1").is_err());
    }
}
