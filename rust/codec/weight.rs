//! How much a row holds once it is loaded, when each use of a shared part is an object of its own.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Blobs are shared, so a tiny row could stand for more than any machine can load.
const MAX_WEIGHT: u64 = 1 << 26;
const BYTES_PER_UNIT: usize = 64;
/// A few milliseconds of work.
const BETWEEN_SIGNAL_CHECKS: u64 = 1 << 16;

/// One for each value, and one more for each 64 bytes of text or bytes.
pub struct Weight {
    total: u64,
    limit: u64,
    /// Serves both the limit and the signals, so that a value costs one comparison.
    check_above: u64,
}

impl Weight {
    pub fn limited() -> Self {
        Self::up_to(MAX_WEIGHT)
    }

    pub fn unlimited() -> Self {
        Self::up_to(u64::MAX)
    }

    fn up_to(limit: u64) -> Self {
        Self {
            total: 0,
            limit,
            check_above: BETWEEN_SIGNAL_CHECKS,
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// May run a signal handler, and so any Python code.
    #[inline]
    pub fn add(&mut self, py: Python<'_>, weight: u64) -> PyResult<()> {
        self.total += weight;
        if self.total > self.check_above {
            return self.check(py);
        }
        Ok(())
    }

    /// The `add` for the value that has these bytes must follow, and checks both.
    pub fn add_bytes(&mut self, length: usize) {
        self.total += (length / BYTES_PER_UNIT) as u64;
    }

    #[cold]
    fn check(&mut self, py: Python<'_>) -> PyResult<()> {
        if self.total > self.limit {
            return Err(PyValueError::new_err(
                "with it there are over 67,108,864 values to load; a shared part counts each time \
                 that it occurs, and 64 bytes of text count as a value",
            ));
        }
        self.check_above = self.limit.min(self.total + BETWEEN_SIGNAL_CHECKS);
        py.check_signals()
    }
}
