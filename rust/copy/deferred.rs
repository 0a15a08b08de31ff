//! Lets an object that needs the standard protocol cost only itself.
//!
//! The plain attempt notes where each such object belongs and goes on, and they are copied afterwards.
//! That changes when their hooks run, so it is only for a graph that no hook can reach from outside.

use pyo3::prelude::*;
use rustc_hash::FxHashSet;

use super::Object;
use super::kind::Classifier;
use super::protocol::Copier;
use super::slot::Slot;

/// Where in the copy an object belongs.
pub enum Place<'py> {
    /// A container, and an index or a plain key.
    Item(Object<'py>, Object<'py>),
    Slot(Object<'py>, Slot),
}

#[derive(Default)]
pub struct Deferred<'py> {
    pub members: Vec<(Object<'py>, Place<'py>)>,
    /// The address of every object that was copied plainly.
    pub copied: Vec<usize>,
}

impl Deferred<'_> {
    /// Puts the copies in their places. False if they have copied something that the rest has too.
    pub fn complete(self, classifier: Classifier) -> PyResult<bool> {
        let Some((first, _)) = self.members.first() else {
            return Ok(true);
        };
        let copier = Copier::new(first.py(), classifier);
        for (original, place) in self.members {
            let copy = copier.copy_of(&original, &mut Vec::new())?;
            match place {
                Place::Item(container, key) => container.set_item(key, copy)?,
                // The record is ours alone, and keeps its class alive.
                Place::Slot(record, slot) if slot.belongs_to(&record) => slot.set(&record, copy),
                Place::Slot(..) => return Ok(false),
            }
        }
        let keys = copier.memo.keys();
        let by_hooks: FxHashSet<usize> = keys.iter().filter_map(|key| key.extract().ok()).collect();
        Ok(!self.copied.iter().any(|address| by_hooks.contains(address)))
    }
}
