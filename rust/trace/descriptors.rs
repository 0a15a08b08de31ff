//! The trace files that stay open between events.
//!
//! One small pool serves the process, so that any number of recorders fit in its descriptor limit.

use std::fs::File;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use super::platform::Identity;

const CAPACITY: usize = 32;

pub struct OpenTrace {
    pub file: File,
    pub identity: Identity,
    /// Where the last line written through `file` ended. The byte before it is a newline.
    pub line_end: u64,
}

/// By owner, the least recently used first.
static POOL: Mutex<Vec<(u64, OpenTrace)>> = Mutex::new(Vec::new());

/// Asks for the GIL, which `os.fork` holds too: a child never inherits the pool locked.
fn pool(_: Python<'_>) -> MutexGuard<'static, Vec<(u64, OpenTrace)>> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn take(py: Python<'_>, owner: u64) -> Option<OpenTrace> {
    let mut pool = pool(py);
    let place = pool.iter().rposition(|entry| entry.0 == owner)?;
    Some(pool.remove(place).1)
}

pub fn keep(py: Python<'_>, owner: u64, trace: OpenTrace) {
    let mut pool = pool(py);
    pool.retain(|entry| entry.0 != owner);
    if pool.len() == CAPACITY {
        pool.remove(0);
    }
    pool.push((owner, trace));
}

/// Closes the files that appenders keep open. Each is opened again when it is next needed.
#[pyfunction]
pub fn close_trace_files(py: Python<'_>) {
    pool(py).clear();
}
