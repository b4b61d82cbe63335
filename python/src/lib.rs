//! The compiled part of the Python package. Questions and answers cross the border as JSON, and
//! trials as whole columns.

mod answer;
mod frame;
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

fn json(value: &impl serde::Serialize) -> runcast::Result<String> {
    serde_json::to_string(value).map_err(runcast::Error::new)
}

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{Error, UsageError, answer::Answer};
    use crate::question::Question;
    use crate::{json, work::interruptibly};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    pub const NOT_REPRODUCED: &str = "this answer came from another process, and the same question has other figures here\n  \
        help: a report needs the same version of runcast, and the same files at the same paths";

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

    /// Writes the report of a sweep from the outlines of its shards.
    #[pyfunction]
    fn write_sweep_html(
        py: Python<'_>,
        keywords: &str,
        outlines: Vec<String>,
        path: PathBuf,
        command: String,
    ) -> PyResult<()> {
        Question::parse(keywords)?.spawn(py, move |question, progress| {
            question.write_sweep_html(&outlines, &path, &command, progress)
        })
    }

    /// What `predict` or `collective` finds for a file, or for its text, as JSON.
    #[pyfunction]
    fn predict(
        py: Python<'_>,
        command: String,
        keywords: &str,
        name: String,
        text: Option<String>,
    ) -> PyResult<String> {
        Question::parse(keywords)?
            .spawn(py, move |question, progress| question.predict(&command, &name, text, progress))
    }

    /// Runs a command line, and gives what `list` or `show` finds as JSON.
    #[pyfunction]
    fn evaluate(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<String> {
        interruptibly(py, 0, |_| json(&runcast::cli::evaluate(arguments)?))
    }

    /// Runs a command line and gives its exit code.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| runcast::cli::main(arguments))
    }
}
