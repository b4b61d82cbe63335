//! The tables of the commands that weigh several scenarios.
