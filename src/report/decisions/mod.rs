//! The tables of the commands that weigh several scenarios.

mod columns;
mod sweep;

pub use sweep::{sweep_columns, sweep_row, write_sweep_csv, write_sweep_json, write_sweep_table};
