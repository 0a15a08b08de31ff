//! The blobs of objects that have been encoded or decoded, so that they need not be encoded again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use super::witness::{Position, Witness};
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

struct Entry {
    /// Keeps the address that the entry is found by.
    object: Py<PyAny>,
    known: Known,
    /// None for an object that cannot change, or is trusted not to.
    witness: Option<Arc<Witness>>,
    /// How many references to the object are this entry's own.
    references: usize,
}

type Entries = FxHashMap<usize, Entry>;

/// No Python code runs while the mutex is held.
#[pyclass(frozen, module = "grapharc._core")]
pub struct BlobMemo {
    entries: Mutex<Entries>,
    may_be_edited: bool,
}

#[pymethods]
impl BlobMemo {
    #[new]
    #[pyo3(signature = (*, may_be_edited = false))]
    fn new(may_be_edited: bool) -> Self {
        Self {
            entries: Mutex::default(),
            may_be_edited,
        }
    }

    fn forget_unused(&self, py: Python<'_>) {
        let is_unused = |entry: &Entry| {
            raw::reference_count(entry.object.bind(py)).cast_unsigned() == entry.references
        };
        let unused: Vec<_> = self
            .entries()
            .extract_if(|_, entry| is_unused(entry))
            .collect();
        drop(unused);
    }
}

impl BlobMemo {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One row's use of a memo, if it has one.
///
/// Where objects may be edited, each is remembered with a witness of what was read from it. One
/// with a mutable blob among its parts is not remembered, so that no part is in two witnesses. It
/// is encoded again, which takes little more than a reference to each such part.
#[derive(Default)]
pub struct RowMemo<'a> {
    memo: Option<&'a BlobMemo>,
    may_be_edited: bool,
    /// Of the objects that are being read.
    witness: Witness,
    /// Counts the parts that may change without `witness` showing it.
    gaps: usize,
}

/// Where an object's part of the witness starts.
#[derive(Clone, Copy)]
pub struct Mark(Position, usize);

impl<'a> RowMemo<'a> {
    pub fn new(memo: Option<&'a Bound<'_, BlobMemo>>) -> Self {
        let memo = memo.map(Bound::get);
        Self {
            memo,
            may_be_edited: memo.is_some_and(|memo| memo.may_be_edited),
            ..Self::default()
        }
    }

    #[inline(never)]
    pub fn get(&mut self, object: &Object<'_>) -> Option<Known> {
        let (known, witness) = {
            let entries = self.memo?.entries();
            let entry = entries.get(&object.as_ptr().addr())?;
            (entry.known, entry.witness.clone())
        };
        let Some(witness) = witness else {
            return Some(known);
        };
        let is_unchanged = witness.still_holds(object.py());
        self.gaps += usize::from(is_unchanged);
        is_unchanged.then_some(known)
    }

    pub fn mark(&self) -> Mark {
        Mark(self.witness.end(), self.gaps)
    }

    /// As `Witness::note`, for every list, dict, set and model that is read or made.
    #[inline]
    pub fn note(&mut self, holder: &Object<'_>, contents: &Object<'_>) {
        if self.may_be_edited && !self.witness.note(holder, contents) {
            self.gaps += 1;
        }
    }

    /// For a value that Python takes apart or builds.
    pub fn note_opaque(&mut self) {
        self.gaps += usize::from(self.may_be_edited);
    }

    /// `object` is what has been read or made since `mark`.
    #[inline(never)]
    pub fn insert(&mut self, object: &Object<'_>, known: Known, Mark(start, gaps): Mark) {
        let Some(memo) = self.memo else {
            return;
        };
        if self.gaps != gaps {
            return;
        }
        let witness = (self.may_be_edited.then(|| self.witness.split_off(start)))
            .filter(|witness| !witness.is_empty());
        self.gaps += usize::from(witness.is_some());
        let entry = Entry {
            object: object.clone().unbind(),
            known,
            references: 1 + witness.as_ref().map_or(0, |one| one.references_to(object)),
            witness: witness.map(Arc::new),
        };
        let replaced = memo.entries().insert(object.as_ptr().addr(), entry);
        drop(replaced);
    }
}
