//! The commands that weigh several scenarios.

mod compare;

use clap::Subcommand;

use crate::error::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Which is better, by how much, and how surely?
    Compare(compare::CompareCommand),
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Compare(command) => command.execute(),
        }
    }
}
