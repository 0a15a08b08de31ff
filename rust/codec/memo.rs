//! The blobs of objects that are known never to change.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use super::{Hash, Object};
use crate::copy::raw;

#[derive(Clone, Copy)]
pub struct Known {
    pub hash: Hash,
    /// How many levels it adds to whatever holds it.
    pub height: usize,
    /// What it adds to the `Weight` of a row.
    pub weight: u64,
}

type Entries = FxHashMap<usize, (Py<PyAny>, Known)>;

/// Each entry keeps its object alive, and with it the address that it is found by.
/// No Python code runs while the mutex is held.
#[pyclass(frozen, module = "grapharc._core")]
pub struct BlobMemo(Mutex<Entries>);

#[pymethods]
impl BlobMemo {
    #[new]
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn forget_unused(&self, py: Python<'_>) {
        let unused: Vec<_> = self
            .entries()
            .extract_if(|_, (object, _)| raw::reference_count(object.bind(py)) == 1)
            .collect();
        drop(unused);
    }
}

impl BlobMemo {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, object: &Object<'_>) -> Option<Known> {
        Some(self.entries().get(&object.as_ptr().addr())?.1)
    }

    pub fn insert(&self, object: &Object<'_>, known: Known) {
        // An entry that this replaces has the same object, which therefore lives on.
        self.entries()
            .insert(object.as_ptr().addr(), (object.clone().unbind(), known));
    }
}
