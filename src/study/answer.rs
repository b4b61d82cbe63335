//! The answer to one question. Every report is a view of it.

use serde::Serialize;

use super::compare::Verdict;
use super::forecast::Forecast;

/// The answer to one question.
#[derive(Debug, Clone, Serialize)]
pub struct Answer {
    /// The version of this form.
    pub schema: u32,
    /// One for each scenario, in the order asked.
    pub results: Vec<Forecast>,
    /// Which of them wins, where several were compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

impl Answer {
    pub(super) fn new(results: Vec<Forecast>) -> Self {
        Self { schema: 1, results, verdict: None }
    }
}
