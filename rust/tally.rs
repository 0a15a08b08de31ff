//! A counter that threads share without a Python lock, on which they would soon all queue up.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pyo3::prelude::*;

#[pyclass(frozen, module = "grapharc._core")]
pub struct Tally(AtomicI64);

#[pymethods]
impl Tally {
    #[new]
    fn new() -> Self {
        Self(AtomicI64::new(0))
    }

    #[getter]
    fn value(&self) -> i64 {
        self.0.load(Relaxed)
    }

    #[pyo3(signature = (amount, /))]
    fn add(&self, amount: i64) {
        let _ = self
            .0
            .fetch_update(Relaxed, Relaxed, |value| Some(value.saturating_add(amount)));
    }

    #[pyo3(signature = (limit, /))]
    fn claim(&self, limit: i64) -> bool {
        self.0
            .fetch_update(Relaxed, Relaxed, |value| (value < limit).then(|| value + 1))
            .is_ok()
    }
}
