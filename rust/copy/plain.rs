//! Copies a graph of objects in which no hook has a say.
//!
//! A container is first cloned shallowly, which the interpreter does with one `memcpy`, and the
//! clone's mutable members are replaced later, from a work list. So the depth of the graph costs no
//! stack. An object that only its container refers to cannot come up again, and skips the memo.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyList, PySet, PyString, PyTuple};
use rustc_hash::FxHashMap;

use super::kind::{Classifier, Kind, Layout, is_scalar};
use super::{Object, raw};

/// The graph needs the standard protocol. Errors end here too: it will meet and report them.
pub struct NotPlain;

impl<E: std::error::Error> From<E> for NotPlain {
    fn from(_: E) -> Self {
        Self
    }
}

type Plain<T> = Result<T, NotPlain>;

/// A tuple is built from its finished members, so tuples within tuples do recurse.
const MAX_TUPLE_NESTING: usize = 32;
/// The references to an unshared member: its container's and ours.
const HELD_BY_ORIGINAL: isize = 2;
/// The same, and that of the container's shallow clone.
const HELD_BY_CLONE: isize = 3;

/// A shallow clone that still holds members of the original.
enum Unfinished<'py> {
    List(Bound<'py, PyList>),
    Dict(Bound<'py, PyDict>),
    Slots(Object<'py>, Arc<Layout>),
}

struct Copier<'py> {
    classifier: Classifier,
    memo: FxHashMap<usize, Object<'py>>,
    unfinished: Vec<Unfinished<'py>>,
    tuple_nesting: usize,
}

pub fn copy<'py>(root: &Object<'py>, classifier: Classifier) -> Plain<Object<'py>> {
    #[cfg(not(Py_3_12))]
    let _pause = raw::CollectorPause::new(root.py());
    let mut copier = Copier {
        classifier,
        memo: FxHashMap::default(),
        unfinished: Vec::new(),
        tuple_nesting: 0,
    };
    let copy = copier.begin(root, 0)?;
    while let Some(clone) = copier.unfinished.pop() {
        copier.finish(clone)?;
    }
    Ok(copy)
}

impl<'py> Copier<'py> {
    /// The copy of `original`, which may be unfinished. `known` references to it do not mean sharing.
    #[inline]
    fn begin(&mut self, original: &Object<'py>, known: isize) -> Plain<Object<'py>> {
        if raw::reference_count(original) <= known {
            return self.clone_shallowly(original);
        }
        let address = original.as_ptr() as usize;
        if let Some(copy) = self.memo.get(&address) {
            return Ok(copy.clone());
        }
        let copy = self.clone_shallowly(original)?;
        self.memo.insert(address, copy.clone());
        Ok(copy)
    }

    fn clone_shallowly(&mut self, original: &Object<'py>) -> Plain<Object<'py>> {
        match self.classifier.kind(original) {
            Kind::Shared => Ok(original.clone()),
            Kind::Dict => self.dict(original.cast_exact()?),
            Kind::List => Ok(self.list(original.cast_exact()?)),
            Kind::Tuple => self.tuple(original.cast_exact()?),
            Kind::Set => set(original),
            Kind::Model => self.model(original),
            Kind::RootModel => self.model_fields(original),
            Kind::Record(layout) => self.record(original, layout),
            Kind::Method | Kind::Other => Err(NotPlain),
        }
    }

    fn finish(&mut self, clone: Unfinished<'py>) -> Plain<()> {
        match clone {
            Unfinished::List(list) => {
                for (index, item) in list.iter().enumerate() {
                    if !is_scalar(&item) {
                        list.set_item(index, self.begin(&item, HELD_BY_CLONE)?)?;
                    }
                }
            }
            Unfinished::Dict(dict) => {
                for (key, value) in &dict {
                    require(is_plain_key(&key))?;
                    if !is_scalar(&value) {
                        dict.set_item(key, self.begin(&value, HELD_BY_CLONE)?)?;
                    }
                }
            }
            Unfinished::Slots(record, layout) => {
                for slot in &layout.slots {
                    let slot = slot.bind(record.py());
                    let value = raw::get_attribute(&record, slot)?;
                    if !is_scalar(&value) {
                        raw::set_attribute(&record, slot, &self.begin(&value, HELD_BY_CLONE)?)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn list(&mut self, original: &Bound<'py, PyList>) -> Object<'py> {
        let clone = original.get_slice(0, original.len());
        if !clone.is_empty() {
            self.unfinished.push(Unfinished::List(clone.clone()));
        }
        clone.into_any()
    }

    fn dict(&mut self, original: &Bound<'py, PyDict>) -> Plain<Object<'py>> {
        let clone = original.copy()?;
        if !clone.is_empty() {
            self.unfinished.push(Unfinished::Dict(clone.clone()));
        }
        Ok(clone.into_any())
    }

    fn tuple(&mut self, original: &Bound<'py, PyTuple>) -> Plain<Object<'py>> {
        if original.iter_borrowed().all(|item| is_scalar(&item)) {
            return Ok(original.clone().into_any());
        }
        require(self.tuple_nesting < MAX_TUPLE_NESTING)?;
        self.tuple_nesting += 1;
        let copy_item = |item| {
            if is_scalar(&item) {
                Ok(item)
            } else {
                self.begin(&item, HELD_BY_ORIGINAL)
            }
        };
        let items = original.iter().map(copy_item).collect::<Plain<Vec<_>>>()?;
        self.tuple_nesting -= 1;
        Ok(super::tuple_like(original, items)?)
    }

    /// A model with its fields and the set of those that were given, which is all of a root model.
    fn model_fields(&mut self, original: &Object<'py>) -> Plain<Object<'py>> {
        let py = original.py();
        let fields = raw::instance_dict(original)?;
        require(
            !fields
                .cast_exact::<PyDict>()?
                .contains(intern!(py, "__deepcopy__"))?,
        )?;
        let clone = raw::blank_like(original).ok_or(NotPlain)?;
        raw::set_attribute(
            &clone,
            intern!(py, "__dict__"),
            &self.begin(&fields, HELD_BY_ORIGINAL)?,
        )?;

        let name = intern!(py, "__pydantic_fields_set__");
        let given = raw::clone_set(raw::get_attribute(original, name)?.cast_exact()?)?;
        raw::set_attribute(&clone, name, &given)?;
        Ok(clone)
    }

    fn model(&mut self, original: &Object<'py>) -> Plain<Object<'py>> {
        let py = original.py();
        let clone = self.model_fields(original)?;

        let name = intern!(py, "__pydantic_extra__");
        let mut extra = raw::get_attribute(original, name)?;
        if !extra.is_none() {
            require(extra.is_exact_instance_of::<PyDict>())?;
            extra = self.begin(&extra, HELD_BY_ORIGINAL)?;
        }
        raw::set_attribute(&clone, name, &extra)?;

        let name = intern!(py, "__pydantic_private__");
        let mut private = raw::get_attribute(original, name)?;
        if !private.is_none() {
            let undefined = &self.classifier.stock.undefined;
            require(
                private
                    .cast_exact::<PyDict>()?
                    .iter()
                    .all(|(_, value)| !value.is(undefined)),
            )?;
            private = self.owned_dict(&private)?;
        }
        raw::set_attribute(&clone, name, &private)?;
        Ok(clone)
    }

    fn record(&mut self, original: &Object<'py>, layout: Arc<Layout>) -> Plain<Object<'py>> {
        let py = original.py();
        let clone = raw::blank_like(original).ok_or(NotPlain)?;
        if layout.has_dict {
            let attributes = raw::instance_dict(original)?;
            require(
                attributes
                    .cast_exact::<PyDict>()?
                    .iter()
                    .all(|(name, _)| is_no_hook(&name)),
            )?;
            raw::set_attribute(
                &clone,
                intern!(py, "__dict__"),
                &self.owned_dict(&attributes)?,
            )?;
        }
        if !layout.slots.is_empty() {
            for slot in &layout.slots {
                let slot = slot.bind(py);
                raw::set_attribute(&clone, slot, &raw::get_attribute(original, slot)?)?;
            }
            self.unfinished
                .push(Unfinished::Slots(clone.clone(), layout));
        }
        Ok(clone)
    }

    /// Clones a dict of which each owner gets its own, even if the originals shared one. Its
    /// members would then be reached twice with one reference each, so that case is not plain.
    fn owned_dict(&mut self, original: &Object<'py>) -> Plain<Object<'py>> {
        require(raw::reference_count(original) <= HELD_BY_ORIGINAL)?;
        self.dict(original.cast_exact()?)
    }
}

/// Built by insertion, as the standard protocol does, so that it iterates in the same order.
fn set<'py>(original: &Object<'py>) -> Plain<Object<'py>> {
    let members = original.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    require(members.iter().all(is_plain_key))?;
    if original.is_exact_instance_of::<PySet>() {
        Ok(PySet::new(original.py(), members)?.into_any())
    } else {
        Ok(PyFrozenSet::new(original.py(), members)?.into_any())
    }
}

/// Whether `key` is its own copy, and hashing it runs no Python code.
#[inline]
fn is_plain_key(key: &Object<'_>) -> bool {
    is_scalar(key)
        || key
            .cast_exact::<PyTuple>()
            .is_ok_and(|parts| parts.iter_borrowed().all(|part| is_scalar(&part)))
}

/// An instance attribute such as `__deepcopy__` or `__getstate__` overrides its class.
fn is_no_hook(name: &Object<'_>) -> bool {
    let text = name
        .cast_exact::<PyString>()
        .ok()
        .and_then(|name| name.to_str().ok());
    text.is_some_and(|text| !text.starts_with("__"))
}

fn require(condition: bool) -> Plain<()> {
    if condition { Ok(()) } else { Err(NotPlain) }
}
