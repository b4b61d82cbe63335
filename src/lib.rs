//! How long a GPU training run will take, what it will cost, and how sure that is.

// Each module uses only those listed before it.
pub mod error;

pub mod names;

pub mod files;

pub mod units;

pub mod catalog;
pub mod constants;
pub mod luck;
pub mod queue;

pub mod hardware;

pub mod network;

pub mod workload;

pub mod step;

pub mod market;

pub mod run;

pub mod import;

pub mod scenario;

pub mod calibration;

pub mod study;

pub mod report;

pub mod cli;
