//! The one error type: where it went wrong, why, and what to do about it.

use std::fmt;

/// A result whose error is fit to show to a user.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that names its place, its cause and, where there is one, a remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq, Default)]
struct Details {
    place: Option<String>,
    key: Option<String>,
    cause: String,
    remedy: Option<String>,
    usage: bool,
}

impl Error {
    /// An error with this cause.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { cause: cause.to_string(), ..Details::default() }))
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.0.remedy = Some(remedy.to_string());
        self
    }

    /// Adds another thing that the user can do.
    #[must_use]
    pub fn or(self, remedy: impl fmt::Display) -> Self {
        let first = self.0.remedy.clone().map(|first| first + "\n  help: ").unwrap_or_default();
        self.remedy(format!("{first}{remedy}"))
    }

    /// Names the file, line or flag. The innermost place is the most exact, so it is kept.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.place.get_or_insert_with(|| place.to_string());
        self
    }

    /// Names the key at fault, unless the error already points into another file.
    #[must_use]
    pub fn for_key(mut self, key: impl fmt::Display) -> Self {
        if self.0.place.is_none() {
            self.0.key.get_or_insert_with(|| key.to_string());
        }
        self
    }

    /// Marks the error as wrong usage of the command line.
    #[must_use]
    pub fn usage(mut self) -> Self {
        self.0.usage = true;
        self
    }

    /// The key at fault, while the error has no place yet.
    pub fn unplaced_key(&self) -> Option<&str> {
        self.0.key.as_deref().filter(|_| self.0.place.is_none())
    }

    /// Whether the command line, and not a file or the simulation, is at fault.
    pub fn is_usage(&self) -> bool {
        self.0.usage
    }

    /// The message on one line, for a table cell.
    pub fn one_line(&self) -> String {
        self.to_string().replace("\n  help: ", "; ")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for prefix in [&self.0.place, &self.0.key].into_iter().flatten() {
            write!(f, "{prefix}: ")?;
        }
        f.write_str(&self.0.cause)?;
        self.0.remedy.iter().try_for_each(|remedy| write!(f, "\n  help: {remedy}"))
    }
}

/// Passes `value` through if it lies in `range`; otherwise names the key and the range.
pub fn within<T>(key: &str, value: T, range: std::ops::RangeInclusive<T>) -> Result<T>
where
    T: PartialOrd + fmt::Display,
{
    if range.contains(&value) {
        return Ok(value);
    }
    // A float prints every digit, even of 1e300.
    let short = |value: &T| match value.to_string() {
        long if long.len() > 20 => long.parse::<f64>().map_or(long, |number| format!("{number:e}")),
        text => text,
    };
    Err(Error::new(format!("{} is out of range", short(&value)))
        .remedy(format!("use a value from {} to {}", short(range.start()), short(range.end())))
        .for_key(key))
}
