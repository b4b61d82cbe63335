//! Errors of predictions, averaged within each group and then across groups.

use std::collections::BTreeMap;

use serde::Serialize;

/// The mean absolute relative error of some rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GroupError {
    pub group: String,
    pub rows: usize,
    pub error: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Score {
    /// The mean of the groups' errors, so that a large group does not drown the others.
    pub error: f64,
    pub groups: Vec<GroupError>,
}

impl Score {
    /// From each row's group and error; none without rows.
    pub fn of<'a>(errors: impl Iterator<Item = (&'a str, f64)>) -> Option<Self> {
        let mut sums = BTreeMap::<&str, (usize, f64)>::new();
        for (group, error) in errors {
            let sum = sums.entry(group).or_default();
            *sum = (sum.0 + 1, sum.1 + error);
        }
        let mean = |(group, (rows, sum)): (&str, (usize, f64))| GroupError {
            group: group.into(),
            rows,
            error: sum / rows as f64,
        };
        let groups: Vec<_> = sums.into_iter().map(mean).collect();
        let error = groups.iter().map(|group| group.error).sum::<f64>() / groups.len() as f64;
        (!groups.is_empty()).then_some(Self { error, groups })
    }
}

pub fn relative_error(predicted: f64, measured: f64) -> f64 {
    (predicted / measured - 1.0).abs()
}
