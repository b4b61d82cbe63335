//! Output files that appear whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// A destination that was found writable before the work began.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
}

impl OutputFile {
    /// Fails now, and not after a long simulation, if `path` cannot be written.
    pub fn claim(path: &Path) -> Result<Self> {
        // Following a link first means that its target is replaced, and the link kept.
        let file = Self { path: path.canonicalize().unwrap_or_else(|_| path.to_owned()) };
        if file.path.is_dir() || path.as_os_str().to_string_lossy().ends_with('/') {
            return Err(file.failed(&io::ErrorKind::IsADirectory.into()));
        }
        if !file.is_stream() {
            file.temporary().map_err(|cause| file.failed(&cause))?;
        }
        Ok(file)
    }

    /// Writes beside the destination, then renames over it.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill_buffered = |file: &std::fs::File| {
            let mut buffered = BufWriter::with_capacity(1 << 16, file);
            fill(&mut buffered).and_then(|()| buffered.flush())
        };
        let attempt = || {
            if self.is_stream() {
                return fill_buffered(&std::fs::OpenOptions::new().write(true).open(&self.path)?);
            }
            let temporary = self.temporary()?;
            fill_buffered(temporary.as_file())?;
            if let Ok(existing) = self.path.metadata() {
                temporary.as_file().set_permissions(existing.permissions())?;
            }
            temporary.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        attempt().map_err(|cause| self.failed(&cause))
    }

    /// A pipe or a device, which a rename would destroy.
    fn is_stream(&self) -> bool {
        self.path.metadata().is_ok_and(|found| !found.is_file())
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|parent| !parent.as_os_str().is_empty());
        // Created like any file, so that it gets the user's usual permissions.
        tempfile::Builder::new()
            .prefix(".runcast-")
            .make_in(folder.unwrap_or(Path::new(".")), |path| std::fs::File::create_new(path))
    }

    fn failed(&self, cause: &io::Error) -> Error {
        // The cause's own text names the temporary file, which the user never asked for.
        let why = match cause.kind() {
            io::ErrorKind::NotFound => "its folder does not exist".into(),
            kind => kind.to_string(),
        };
        Error::new(format!("cannot be written: {why}"))
            .remedy("name a file in a folder that exists and that you can write to")
            .at(self.path.display())
    }
}
