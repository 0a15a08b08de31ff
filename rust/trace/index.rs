//! The highest step and attempt of each thread, kept up with a growing file.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jiter::{Jiter, JsonValue};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::platform::{self, Identity};
use super::{lines, text};

const CHUNK_BYTES: u64 = 256 << 10;
/// How much of each end of the scanned part is remembered.
const LANDMARK_BYTES: u64 = 256;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// The highest step and the highest attempt.
type Summary = (i64, i64);

/// The summaries of all threads in a trace file. It is empty until it is first asked.
#[pyclass(frozen, module = "grapharc._core")]
#[derive(Default)]
pub struct ThreadIndex(
    /// Only ever locked without the GIL, so the two cannot deadlock.
    Mutex<Scan>,
);

#[pymethods]
impl ThreadIndex {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Reads what is new in the file and gives the thread's highest step and attempt.
    #[pyo3(signature = (path, thread_id, /))]
    fn summary(
        &self,
        py: Python<'_>,
        path: PathBuf,
        thread_id: &Bound<'_, PyString>,
    ) -> PyResult<Summary> {
        // The id as a line would hold it.
        let thread_id = text::clip(thread_id, text::Markers::AreCounts)?;
        let summary = py.detach(|| {
            let mut scan = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            scan.catch_up(&path)?;
            Ok(scan.threads.get(&*thread_id).copied().unwrap_or_default())
        });
        summary.map_err(|error| platform::os_error(py, &error, &path))
    }

    /// Whether `summary` would read more than `limit` bytes, or wait for another thread's scan.
    #[pyo3(signature = (path, limit, /))]
    fn lags(&self, py: Python<'_>, path: PathBuf, limit: u64) -> bool {
        py.detach(|| {
            let size = fs::metadata(&path).map_or(0, |metadata| metadata.len());
            size > limit && self.scanned(&path).saturating_add(limit) < size
        })
    }
}

impl ThreadIndex {
    /// The bytes of the file that `summary` is known not to need.
    fn scanned(&self, path: &Path) -> u64 {
        let (Ok(scan), Ok(Some(file))) = (self.0.try_lock(), open_regular(path)) else {
            return 0;
        };
        let metadata = file.metadata();
        match metadata.and_then(|metadata| Landmarks::read(&file, &metadata, scan.offset)) {
            Ok(landmarks) if landmarks == scan.landmarks => scan.offset,
            _ => 0,
        }
    }
}

#[derive(Default)]
struct Scan {
    /// The ids come from outside, hence the standard hasher.
    threads: HashMap<Box<str>, Summary>,
    /// The end of the last whole line that has been read.
    offset: u64,
    landmarks: Landmarks,
}

/// Tells the file that was scanned from one that has taken its place.
///
/// The identity is not enough: a new file often gets the inode that was just freed, and a file
/// that is emptied and refilled keeps its own.
#[derive(Default, PartialEq)]
struct Landmarks {
    identity: Identity,
    first: Vec<u8>,
    last: Vec<u8>,
}

impl Landmarks {
    fn read(mut file: &File, metadata: &Metadata, end: u64) -> io::Result<Self> {
        let length = end.min(LANDMARK_BYTES);
        let mut landmarks = Self {
            identity: platform::identity(metadata),
            ..Self::default()
        };
        for (start, bytes) in [
            (0, &mut landmarks.first),
            (end - length, &mut landmarks.last),
        ] {
            file.seek(SeekFrom::Start(start))?;
            read_more(file, length, bytes)?;
        }
        Ok(landmarks)
    }
}

impl Scan {
    fn catch_up(&mut self, path: &Path) -> io::Result<()> {
        // Taken, so that a failure leaves an empty scan and not half of one.
        let mut scan = std::mem::take(self);
        let Some(file) = open_regular(path)? else {
            return Ok(());
        };
        let metadata = file.metadata()?;
        if Landmarks::read(&file, &metadata, scan.offset)? != scan.landmarks {
            scan = Self::default();
        }
        if metadata.len() > scan.offset {
            scan.read_up_to(&file, metadata.len())?;
            scan.landmarks = Landmarks::read(&file, &metadata, scan.offset)?;
        }
        *self = scan;
        Ok(())
    }

    /// Stops at `size`, so that a busy writer cannot keep the scan going.
    fn read_up_to(&mut self, mut file: &File, size: u64) -> io::Result<()> {
        let mut unread = size - file.seek(SeekFrom::Start(self.offset))?;
        let mut pending = Vec::new();
        while unread > 0 {
            let (searched, chunk) = (pending.len(), unread.min(CHUNK_BYTES));
            read_more(file, chunk, &mut pending)?;
            unread -= chunk;
            if let Some(last) = memchr::memrchr2(b'\n', b'\r', &pending[searched..]) {
                let whole = searched + last + 1;
                self.take_in(&pending[..whole]);
                pending.drain(..whole);
            }
        }
        Ok(())
    }

    fn take_in(&mut self, block: &[u8]) {
        let text = match block.strip_prefix(BOM) {
            Some(text) if self.offset == 0 => text,
            _ => block,
        };
        self.offset += block.len() as u64;
        let mut thread_id = String::new();
        for line in lines::split(text) {
            let Some((step, attempt)) = parse(line, &mut thread_id) else {
                continue;
            };
            if let Some(highest) = self.threads.get_mut(&*thread_id) {
                *highest = (highest.0.max(step), highest.1.max(attempt));
            } else {
                let first = (step.max(0), attempt.max(0));
                self.threads.insert(thread_id.as_str().into(), first);
            }
        }
    }
}

/// `None` if there is no such file. Reading a pipe or a terminal would block, or steal its data.
fn open_regular(path: &Path) -> io::Result<Option<File>> {
    let opened = fs::metadata(path)
        .and_then(|metadata| metadata.is_file().then(|| File::open(path)).transpose());
    match opened {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other,
    }
}

fn read_more(file: &File, most: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.reserve(usize::try_from(most).unwrap_or(0));
    file.take(most).read_to_end(bytes).map(drop)
}

/// The step and attempt of a line that is a JSON object with a thread, whose id goes to `thread_id`.
fn parse(line: &[u8], thread_id: &mut String) -> Option<Summary> {
    let mut json = Jiter::new(line).with_allow_inf_nan();
    let (mut has_thread, mut step, mut attempt) = (false, 0, 1);
    let mut key = json.next_object_bytes().ok()?;
    while let Some(name) = key {
        match name {
            b"thread_id" => {
                json.next_str().ok()?.clone_into(thread_id);
                has_thread = true;
            }
            b"step" => step = lax_int(&mut json)?,
            b"attempt" => attempt = lax_int(&mut json)?,
            _ => json.next_skip().ok()?,
        }
        key = json.next_key_bytes().ok()?;
    }
    json.finish().ok()?;
    has_thread.then_some((step, attempt))
}

/// An integer, also when it is written as `"3"`, `3.0` or `true`, which the readers accept.
fn lax_int(json: &mut Jiter<'_>) -> Option<i64> {
    match json.next_value().ok()? {
        JsonValue::Int(int) => Some(int),
        JsonValue::Bool(flag) => Some(flag.into()),
        // A whole float is displayed without a fraction.
        JsonValue::Float(float) => float.to_string().parse().ok(),
        JsonValue::Str(text) => text.trim().parse().ok(),
        _ => None,
    }
}
