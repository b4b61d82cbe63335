//! Other tools' files, in runcast's form.

use crate::error::Result;
use crate::workload::ModelSpec;

/// Whatever names a model, with the name by which it can be loaded again.
pub fn model(name: &str) -> Result<(String, ModelSpec)> {
    ModelSpec::load(name)
}
