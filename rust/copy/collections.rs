//! The containers of `collections`, copied plainly. Each starts empty and is filled from the work list.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, PyTypeInfo, intern};

use super::deferred::Place;
use super::kind::{Collection, Kind};
use super::plain::{Copier, HELD_BY_ORIGINAL, Plain, require};
use super::scalar::{is_plain_key, is_scalar};
use super::{Object, entries, raw};

/// An empty container with the original's class and settings, if its members can be copied plainly.
pub fn empty_like<'py>(
    copier: &mut Copier<'py>,
    original: &Object<'py>,
    kind: Collection,
) -> Plain<Object<'py>> {
    let (py, class) = (original.py(), original.get_type());
    if kind == Collection::Deque {
        let limit = original.getattr(intern!(py, "maxlen"))?;
        return Ok(class.call1((PyTuple::empty(py), limit))?);
    }
    // The standard protocol builds a counter from its finished entries, so no cycle may pass through one.
    let may_nest = kind != Collection::Counter;
    for (key, value) in entries::beyond_scalars(original.cast()?) {
        require(is_plain_key(&key) && (may_nest || is_scalar(&value)))?;
    }
    if kind == Collection::DefaultDict {
        let factory = original.getattr(intern!(py, "default_factory"))?;
        require(factory.is_none() || matches!(copier.kind(&factory), Kind::Shared))?;
        return Ok(class.call1((factory,))?);
    }
    // An attribute may be a hook, or state that the protocol would copy.
    require(raw::instance_dict(original)?.cast::<PyDict>()?.is_empty())?;
    Ok(match kind {
        // Its `__init__` is Python code.
        Collection::Counter => {
            PyDict::type_object(py).call_method1(intern!(py, "__new__"), (class,))?
        }
        _ => class.call0()?,
    })
}

pub fn fill<'py>(
    copier: &mut Copier<'py>,
    original: &Object<'py>,
    clone: &Object<'py>,
    kind: Collection,
) -> Plain<()> {
    let py = original.py();
    let place = |key: &Object<'py>| Ok(Place::Item(clone.clone(), key.clone()));
    match kind {
        Collection::Deque => {
            let append = clone.getattr(intern!(py, "append"))?;
            for (index, item) in original.try_iter()?.enumerate() {
                let place = || place(&index.into_bound_py_any(py)?);
                append.call1((copier.begin_at(&item?, HELD_BY_ORIGINAL, place)?,))?;
            }
        }
        Collection::OrderedDict => {
            for (key, value) in ordered_entries(copier, original)? {
                let copy = copier.begin_at(&value, HELD_BY_ORIGINAL, || place(&key))?;
                clone.set_item(key, copy)?;
            }
        }
        Collection::DefaultDict | Collection::Counter => {
            let table = clone.cast::<PyDict>()?;
            for (key, value) in original.cast::<PyDict>()? {
                let copy = copier.begin_at(&value, HELD_BY_ORIGINAL, || place(&key))?;
                table.set_item(key, copy)?;
            }
        }
    }
    Ok(())
}

fn ordered_entries<'py>(
    copier: &mut Copier<'py>,
    original: &Object<'py>,
) -> Plain<Vec<(Object<'py>, Object<'py>)>> {
    let items = original.call_method0(intern!(original.py(), "items"))?;
    let entries = items.try_iter()?.map(|entry| entry?.extract());
    let entries: PyResult<Vec<(Object<'py>, Object<'py>)>> = entries.collect();
    // `dict.__delitem__` leaves a key in the order that the table lacks, and hashing that can run any code.
    copier.forget_classes();
    let entries = entries?;
    require(entries.iter().all(|(key, _)| is_plain_key(key)))?;
    Ok(entries)
}
