//! Views of an answer: tables for people, and JSON and CSV for programs.

mod csv;
pub mod decisions;
pub mod forecasts;
mod records;
mod step;
pub mod text;
mod trace;
mod trials;

pub use self::csv::CsvWriter;
pub use forecasts::forecasts_table;
pub use records::{Records, flatten};
pub use step::step_table;
pub use trace::write_trace;
pub use trials::write_trials;
