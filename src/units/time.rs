//! Integer time, so that sums are exact and events have one order.

use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, Result};

const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;
const DAY: i64 = 24 * HOUR;

const UNITS: [(&[&str], i64); 9] = [
    (&["y", "yr", "year", "years"], 365 * DAY),
    (&["mo", "month", "months"], 30 * DAY),
    (&["w", "wk", "week", "weeks"], 7 * DAY),
    (&["d", "day", "days"], DAY),
    (&["h", "hr", "hrs", "hour", "hours"], HOUR),
    (&["min", "m", "mins", "minute", "minutes"], 60 * SECOND),
    (&["s", "sec", "secs", "second", "seconds"], SECOND),
    (&["ms"], SECOND / 1000),
    (&["us", "µs"], 1000),
];

/// A moment or a duration, written with its unit: `90s`, `30min`, `1.5h`, `10d` or `never`.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema,
)]
pub struct Time(#[schemars(with = "String")] i64);

impl Time {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// Later than everything. Sums stop here instead of overflowing.
    pub const NEVER: Self = Self(i64::MAX);
    /// The longest finite time that can be written.
    pub const LONGEST: Self = Self(250 * 365 * DAY);

    /// From whole nanoseconds.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// From seconds, to the nearest nanosecond. Too large a value becomes [`Time::NEVER`].
    pub const fn from_secs(seconds: f64) -> Self {
        Self((seconds * SECOND as f64 + 0.5) as i64)
    }

    /// From hours.
    pub const fn from_hours(hours: f64) -> Self {
        Self::from_secs(hours * 3600.0)
    }

    /// In nanoseconds.
    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// In seconds.
    pub const fn secs(self) -> f64 {
        self.0 as f64 / SECOND as f64
    }

    /// In hours.
    pub const fn hours(self) -> f64 {
        self.0 as f64 / HOUR as f64
    }

    /// This duration times a factor.
    #[must_use]
    pub const fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor + 0.5) as i64)
    }

    /// Saturating as a rare branch takes a third of the instructions of `saturating_add`.
    #[cold]
    #[inline(never)]
    fn overflow(upwards: bool) -> Self {
        if upwards { Self::NEVER } else { Self(i64::MIN) }
    }

    /// How many whole `period`s fit in this duration.
    pub const fn whole(self, period: Self) -> i64 {
        self.0 / period.0
    }
}

impl Add for Time {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        self.0.checked_add(other.0).map_or_else(|| Self::overflow(other.0 > 0), Self)
    }
}

impl Sub for Time {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self.0.checked_sub(other.0).map_or_else(|| Self::overflow(other.0 < 0), Self)
    }
}

impl Mul<i64> for Time {
    type Output = Self;
    #[inline]
    fn mul(self, times: i64) -> Self {
        self.0.checked_mul(times).map_or_else(|| Self::overflow((self.0 > 0) == (times > 0)), Self)
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Time {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for Time {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("never") {
            return Ok(Self::NEVER);
        }
        let wrong = |cause: &str| {
            Error::new(format!("`{text}` {cause}")).remedy("write it like 90s, 30min, 1.5h or 10d")
        };
        let (mut total, mut rest) = (Self::ZERO, text);
        loop {
            let (number, after) = super::split_number(rest).ok_or(wrong("is not a duration"))?;
            let (unit, after) =
                after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
            let known = UNITS.iter().find(|(names, _)| names.contains(&&*unit.to_lowercase()));
            let (_, nanos) = known.ok_or_else(|| wrong("needs a unit of time"))?;
            if number < 0.0 {
                return Err(wrong("is negative"));
            }
            total += Self(*nanos) * number as i64 + Self(*nanos).scaled(number.fract());
            if total > Self::LONGEST {
                return Err(wrong("is longer than the limit of 250 years"));
            }
            rest = after.trim();
            if rest.is_empty() {
                return Ok(total);
            }
        }
    }
}

/// The largest unit in which the time is whole, so that it reads back exactly.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NEVER {
            return f.write_str("never");
        }
        match UNITS[3..6].iter().find(|(_, nanos)| self.0 != 0 && self.0 % nanos == 0) {
            Some((names, nanos)) => write!(f, "{}{}", self.0 / nanos, names[0]),
            // A float holds a day of nanoseconds exactly, but not a year of them.
            None if self.0 > DAY => write!(f, "{}d {}", self.0 / DAY, Self(self.0 % DAY)),
            None => {
                let digits = format!("{}.{:09}", self.0 / SECOND, self.0 % SECOND);
                write!(f, "{}s", digits.trim_end_matches('0').trim_end_matches('.'))
            }
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::names::from_text(input)
    }
}

/// A duration, or `auto` to have it chosen.
#[derive(Debug, Clone, Copy, PartialEq, schemars::JsonSchema)]
pub struct TimeOrAuto(#[schemars(with = "String")] pub Option<Time>);

impl FromStr for TimeOrAuto {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let auto = text.trim().eq_ignore_ascii_case("auto");
        (!auto).then(|| text.parse()).transpose().map(Self)
    }
}

impl Serialize for TimeOrAuto {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(time) => time.serialize(output),
            None => output.serialize_str("auto"),
        }
    }
}

impl<'de> Deserialize<'de> for TimeOrAuto {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::names::from_text(input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_duration_agree() {
        for text in ["1.5h", "90min", "90 Minutes", "1h30m", "1h 30min", "5400s", "0.0625d"] {
            assert_eq!(text.parse(), Ok(Time::from_secs(5400.0)), "{text}");
        }
    }

    #[test]
    fn a_duration_needs_a_unit_and_a_sane_size() {
        for text in ["30", "-1h", "1e9d", "nanh", "h", "", "1h30"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn printed_times_read_back_exactly() {
        for nanos in [0, 1, 12_270_000_001, HOUR, 400 * DAY, 400 * DAY + 1000, i64::MAX] {
            assert_eq!(Time(nanos).to_string().parse(), Ok(Time(nanos)));
        }
    }
}
