//! The compiled part of the Python package. Questions and answers cross the border as JSON, and
//! trials as whole columns.

mod answer;
mod question;
mod work;

use pyo3::prelude::*;

pyo3::create_exception!(
    runcast,
    Error,
    pyo3::exceptions::PyException,
    "A failure, with its place, its cause and a remedy."
);
pyo3::create_exception!(runcast, UsageError, Error, "An argument is wrong.");

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{Error, UsageError, answer::Answer};
    use crate::question::Question;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Answers the command of this name.
    #[pyfunction]
    fn ask(py: Python<'_>, command: String, keywords: &str) -> PyResult<Answer> {
        Question::parse(keywords)?
            .spawn(py, move |question, progress| question.answer(&command, progress))
    }

    /// The points of a sweep, without running it.
    #[pyfunction]
    fn count_points(py: Python<'_>, keywords: &str) -> PyResult<u64> {
        Question::parse(keywords)?.spawn(py, |question, _| question.count_points())
    }

    /// The predictions for a file of runs, or for its text, as JSON.
    #[pyfunction]
    fn predict(
        py: Python<'_>,
        name: String,
        text: Option<String>,
        keywords: &str,
    ) -> PyResult<String> {
        Question::parse(keywords)?
            .spawn(py, move |question, progress| question.predict(&name, text, progress))
    }

    /// Runs a command line and gives its exit code.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| runcast::cli::main(arguments))
    }
}
