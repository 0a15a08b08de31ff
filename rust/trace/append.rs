//! Appending whole lines to a file that others may append to, tear, rotate or delete.
//!
//! A small write to a local file keeps the GIL. It takes microseconds, while getting the GIL back
//! from a busy thread takes milliseconds. Everything that may block runs without it.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use super::descriptors::{self, OpenTrace};
use super::encode::plain_event;
use super::platform;

const DETACH_FROM_BYTES: usize = 256 << 10;

/// Appends to whichever regular file is at a path.
#[pyclass(frozen, module = "grapharc._core")]
pub struct TraceAppender {
    id: u64,
    first_path: OnceLock<(Py<PyAny>, PathBuf)>,
}

#[pymethods]
impl TraceAppender {
    #[new]
    fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            first_path: OnceLock::new(),
        }
    }

    /// Appends `line` under `lock`. False if `path` is not a regular file that can be read back.
    ///
    /// The lock is taken here because the interpreter may switch threads inside a `with` block,
    /// and the other writers would then queue up behind a holder that is not running.
    #[pyo3(signature = (path, lock, line, /))]
    fn append(
        &self,
        path: &Bound<'_, PyAny>,
        lock: &Bound<'_, PyAny>,
        line: &[u8],
    ) -> PyResult<bool> {
        let (py, path) = (lock.py(), self.native(path)?);
        lock.call_method0(intern!(py, "__enter__"))?;
        let appended = self.append_locked(py, &path, line);
        lock.call_method1(intern!(py, "__exit__"), (py.None(), py.None(), py.None()))?;
        appended.map_err(|error| platform::os_error(py, &error, &path))
    }

    /// Encodes and appends an event that happens now. `values` holds every field after `ts`.
    ///
    /// False if a value needs validating. If `append` would give false, the line is returned.
    #[pyo3(signature = (path, lock, values, /))]
    fn append_event<'py>(
        &self,
        path: &Bound<'py, PyAny>,
        lock: &Bound<'py, PyAny>,
        values: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = lock.py();
        match plain_event(values)? {
            Some(line) if !self.append(path, lock, &line)? => {
                Ok(PyBytes::new(py, &line).into_any())
            }
            line => line.is_some().into_bound_py_any(py),
        }
    }
}

impl TraceAppender {
    /// A `Path` cannot change, and converting one takes as long as encoding an event.
    fn native(&self, path: &Bound<'_, PyAny>) -> PyResult<Cow<'_, Path>> {
        match self.first_path.get() {
            Some((object, native)) if path.is(object) => Ok(Cow::Borrowed(native)),
            _ => {
                let native: PathBuf = path.extract()?;
                let _ = self.first_path.set((path.clone().unbind(), native.clone()));
                Ok(Cow::Owned(native))
            }
        }
    }

    /// A failure drops the descriptor, so the next line starts from a clean slate.
    fn append_locked(&self, py: Python<'_>, path: &Path, line: &[u8]) -> io::Result<bool> {
        let kept = descriptors::take(py, self.id);
        if let Some(mut trace) = kept {
            if let Ok((identity, size)) = platform::locate(path)
                && identity == trace.identity
            {
                if line.len() < DETACH_FROM_BYTES {
                    append_line(&mut trace, size, line)?;
                } else {
                    py.detach(|| append_line(&mut trace, size, line))?;
                }
                descriptors::keep(py, self.id, trace);
                return Ok(true);
            }
            // Closing a deleted file frees its blocks, which can take a while.
            py.detach(|| drop(trace));
        }
        let (appended, worth_keeping) = py.detach(|| -> io::Result<_> {
            let Some((mut trace, size)) = open(path)? else {
                return Ok((false, None));
            };
            append_line(&mut trace, size, line)?;
            // A network file system may hang, and shows a write to others when the file is closed.
            Ok((true, platform::is_local(&trace.file).then_some(trace)))
        })?;
        if let Some(trace) = worth_keeping {
            descriptors::keep(py, self.id, trace);
        }
        Ok(appended)
    }
}

impl Drop for TraceAppender {
    fn drop(&mut self) {
        Python::try_attach(|py| descriptors::take(py, self.id));
    }
}

/// The file and its size, unless it is a pipe, a device or closed to reading.
fn open(path: &Path) -> io::Result<Option<(OpenTrace, u64)>> {
    // Looked at first, because merely opening a pipe is seen at its other end.
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Ok(None);
    }
    let file = match File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
    {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
        opened => opened?,
    };
    let metadata = file.metadata()?;
    let trace = OpenTrace {
        file,
        identity: platform::identity(&metadata),
        line_end: 0,
    };
    Ok(metadata.is_file().then_some((trace, metadata.len())))
}

/// Puts `line` on a line of its own at the end of a file that was just seen to have `size` bytes.
fn append_line(trace: &mut OpenTrace, size: u64, line: &[u8]) -> io::Result<()> {
    let mut file = &trace.file;
    let mut torn = size != trace.line_end && ends_torn(file, size)?;
    loop {
        if torn {
            file.write_all(&[b"\n", line].concat())?;
        } else {
            file.write_all(line)?;
        }
        trace.line_end = file.stream_position()?;
        let start = trace.line_end.saturating_sub(line.len() as u64);
        if torn || start == size || starts_line(file, start)? {
            return Ok(());
        }
        // Another writer left a fragment between the look and the write. It has swallowed the
        // line, so write the line again.
        torn = true;
    }
}

/// Whether the file ends inside a line that nobody is still writing.
fn ends_torn(mut file: &File, mut size: u64) -> io::Result<bool> {
    while !starts_line(file, size)? {
        // The size grows page by page during another process's write. An empty write waits for
        // that one to finish, and so spares a sound file a blank line.
        let _empty = file.write(&[])?;
        let settled = file.metadata()?.len();
        if settled == size {
            return Ok(true);
        }
        size = settled;
    }
    Ok(false)
}

fn starts_line(mut file: &File, offset: u64) -> io::Result<bool> {
    let Some(before) = offset.checked_sub(1) else {
        return Ok(true);
    };
    let mut byte = [0];
    file.seek(SeekFrom::Start(before))?;
    // There is nothing to read if the file has been emptied since.
    Ok(file.read(&mut byte)? == 0 || byte == *b"\n")
}
