//! One key and the values that it takes, from lists and ranges.

use serde_json::Value;

use super::flags::{CLUSTER, assign, full_key};
use crate::error::{Error, Result};
use crate::scenario::Draft;
use crate::units::{Count, Time, split_number};

const MAX_VALUES: usize = 100_000;

/// A scenario key and its values.
#[derive(Debug, Clone, PartialEq)]
pub struct Axis {
    pub(super) key: String,
    pub(super) values: Vec<String>,
    pub(super) flag: String,
}

impl Axis {
    /// Each item is a value or a range: `1..4`, `10min..1h:10min` or `8..512:x2`.
    pub fn new(key: &str, items: &[impl AsRef<str>], flag: &str) -> Result<Self> {
        let wrong = |error: Error| error.for_key(key).at(flag).usage();
        let mut values = Vec::new();
        for item in items.iter().map(|item| item.as_ref().trim()) {
            match Range::parse(item) {
                Some(range) => values.extend(range.map_err(wrong)?.values().take(MAX_VALUES + 1)),
                None => values.push(item.to_owned()),
            }
            if values.len() > MAX_VALUES {
                let cause = format!("has more than the limit of {MAX_VALUES} values");
                return Err(wrong(Error::new(cause).remedy("take larger steps, as in 1..1e6:x10")));
            }
        }
        if values.is_empty() || values.iter().any(String::is_empty) {
            return Err(wrong(Error::new("a value is missing").remedy("list them like 8,16,32")));
        }
        Ok(Self { key: full_key(key), values, flag: flag.into() })
    }

    /// Gives a draft the value at `index`, and returns it as a result shows it.
    pub(super) fn apply(&self, index: usize, draft: &mut Draft) -> Result<Value> {
        let text = &self.values[index];
        assign(draft, &self.key, text, &self.flag)?;
        let typed = draft.get(&self.key).filter(|_| self.key != CLUSTER);
        Ok(typed.cloned().unwrap_or_else(|| text.as_str().into()))
    }
}

/// Both ends belong to it.
struct Range {
    first: f64,
    last: f64,
    step: Step,
    unit: String,
}

enum Step {
    Plus(f64),
    Times(f64),
}

impl Range {
    /// None for text that is not meant as a range, such as `../a.toml`.
    fn parse(text: &str) -> Option<Result<Self>> {
        let (first, rest) = text.split_once("..")?;
        let (last, step) = rest.split_once(':').map_or((rest, None), |(a, b)| (a, Some(b.trim())));
        split_number(first).filter(|_| !text.contains("../"))?;
        let wrong = || {
            Error::new(format!("`{text}` is not a rising range"))
                .remedy("write it like 1..4, 10min..1h:10min or 8..512:x2")
        };
        Some(Self::new(first, last, step).ok_or_else(wrong))
    }

    fn new(first: &str, last: &str, step: Option<&str>) -> Option<Self> {
        let factor = step.and_then(|step| step.strip_prefix(['x', 'X', '*', '×']));
        let one = format!("1{}", split_number(first)?.1);
        let added = step.filter(|_| factor.is_none()).unwrap_or(&one);
        let ([first, last, added], unit) = in_one_unit([first, last, added])?;
        let step = match factor {
            Some(factor) => Step::Times(factor.parse().ok().filter(|&f| f > 1.0 && first > 0.0)?),
            None => Step::Plus(Some(added).filter(|&added| added > 0.0)?),
        };
        (first <= last).then_some(Self { first, last, step, unit })
    }

    fn values(self) -> impl Iterator<Item = String> {
        let Self { first, last, step, unit } = self;
        let nth = move |index: u32| match step {
            Step::Plus(added) => first + added * f64::from(index),
            Step::Times(factor) => first * libm::pow(factor, index.into()),
        };
        // Twelve digits, so that three steps of 0.1 come to 0.3.
        let rounded = |value: f64| format!("{value:.11e}").parse().unwrap_or(value);
        let values = (0..).map(nth).map(rounded).take_while(move |&value| value <= rounded(last));
        values.map(move |value| format!("{value}{unit}"))
    }
}

/// Quantities as multiples of the first one's unit.
fn in_one_unit(texts: [&str; 3]) -> Option<([f64; 3], String)> {
    let unit = split_number(texts[0])?.1;
    type Reader<'a> = &'a dyn Fn(&str) -> Option<f64>;
    let readers: [Reader; 3] = [
        &|text| split_number(text).filter(|found| found.1 == unit).map(|found| found.0),
        &|text| Some(text.parse::<Count>().ok()?.0 as f64),
        &|text| Some(text.parse::<Time>().ok()?.secs()),
    ];
    readers.into_iter().find_map(|read| {
        let one = read(&format!("1{unit}"))?;
        Some(([read(texts[0])? / one, read(texts[1])? / one, read(texts[2])? / one], unit.into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Result<String> {
        let items: Vec<_> = text.split(',').collect();
        Ok(Axis::new("key", &items, "--vary")?.values.join(" "))
    }

    #[test]
    fn ranges_add_or_multiply_and_keep_their_unit() {
        for (text, expected) in [
            ("1..3,8", "1 2 3 8"),
            ("8..70:x2", "8 16 32 64"),
            ("0.1..0.3:0.1", "0.1 0.2 0.3"),
            ("30min..2h:45min", "30min 75min 120min"),
            ("10B..1T:x10", "10B 100B 1000B"),
            ("100Gb/s..400Gb/s:x2", "100Gb/s 200Gb/s 400Gb/s"),
            ("../a.toml,1/../b.toml", "../a.toml 1/../b.toml"),
        ] {
            assert_eq!(values(text).unwrap(), expected);
        }
    }

    #[test]
    fn ranges_that_fall_or_never_end_are_refused() {
        for text in ["4..1", "1..4:0", "1..4:x1", "0..4:x2", "1..1e18", "1h..4B", "1..", "1,,2"] {
            assert!(values(text).is_err(), "{text}");
        }
    }
}
