//! The commands that weigh several scenarios.

mod compare;
mod plan;
mod sensitivity;
mod sweep;

use clap::{Args, Subcommand};

use crate::error::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Which is better, by how much, how surely, and when does that flip?
    Compare(compare::CompareCommand),
    /// What should I rent, and how should I set it up?
    Plan(plan::PlanCommand),
    /// A grid of scenarios, a row each
    Sweep(sweep::SweepCommand),
    /// Which inputs move the cost and the finish most?
    Sensitivity(sensitivity::SensitivityCommand),
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Compare(command) => command.execute(),
            Self::Plan(command) => command.execute(),
            Self::Sweep(command) => command.execute(),
            Self::Sensitivity(command) => command.execute(),
        }
    }
}

#[derive(Args)]
struct DayValueFlag {
    /// What finishing a day sooner is worth; the ranking includes it, and with 0 goes by cost alone
    #[arg(long, value_name = "USD", allow_hyphen_values = true, value_parser = dollars)]
    usd_per_day: Option<f64>,
}

fn dollars(text: &str) -> Result<f64, serde_json::Error> {
    crate::units::dollars(serde_json::Value::from(text)).map(Option::unwrap_or_default)
}
