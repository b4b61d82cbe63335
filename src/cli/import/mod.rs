//! The commands that read and write users' own files.

use clap::Subcommand;

use crate::error::Result;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {}
    }
}
