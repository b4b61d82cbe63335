//! The answer to one question. Every report is a view of it.

use serde::Serialize;

use super::{BreakEven, Effect, Forecast, Plan, Verdict};

/// The answer to one question.
#[derive(Debug, Clone, Serialize)]
pub struct Answer {
    /// The version of this form.
    pub schema: u32,
    /// One for each scenario, in the order asked. A plan's come best first.
    pub results: Vec<Forecast>,
    /// Which of them wins, where several were compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// What would turn the verdict around.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub break_even: Vec<BreakEven>,
    /// What to rent, where a plan was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// The inputs that move the leading result most, where those were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitivity: Vec<Effect>,
    /// The keys that a sweep varied. Only a sweep has them.
    #[serde(skip)]
    pub varied_keys: Option<Vec<String>>,
}

impl Answer {
    /// The version that this release writes.
    pub const SCHEMA: u32 = 1;

    /// These results, with no conclusion drawn.
    pub fn new(results: Vec<Forecast>) -> Self {
        Self {
            schema: Self::SCHEMA,
            results,
            verdict: None,
            break_even: Vec::new(),
            plan: None,
            sensitivity: Vec::new(),
            varied_keys: None,
        }
    }

    /// The result that a verdict picks, or else the first.
    pub fn leader(&self) -> Option<&Forecast> {
        self.results.get(self.verdict.as_ref().map_or(0, |verdict| verdict.best))
    }
}
