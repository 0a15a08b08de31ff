//! `copy.deepcopy`, natively.
//!
//! Most state is plain: copying it calls no hook, so nothing can watch the copy being made or edit
//! the original meanwhile. `plain` tries that case first, with shortcuts that only hold then. At the
//! first object that is not plain it drops its work, and `protocol` copies by the standard rules.
//! Given an earlier copy, `reuse` makes the plain attempt out of that copy's objects. In a private
//! graph the attempt goes on past such an object, and `deferred` copies those alone.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

mod collections;
mod deferred;
mod entries;
mod kind;
mod memo;
mod parts;
mod plain;
mod protocol;
pub mod raw;
mod reduce;
mod reuse;
mod scalar;
mod slot;
mod stock;
mod unshared;

pub use unshared::unshared_items;

type Object<'py> = Bound<'py, PyAny>;

#[pyfunction]
#[pyo3(signature = (value, /, path=None, *, keep_sentinels=false, spares=None, is_private=false))]
pub fn deepcopy<'py>(
    value: &Object<'py>,
    path: Option<&Bound<'py, PyList>>,
    keep_sentinels: bool,
    spares: Option<&Bound<'py, PyList>>,
    is_private: bool,
) -> PyResult<Object<'py>> {
    let spare = spares.map(pop).transpose()?.flatten();
    if scalar::is_scalar(value) {
        return Ok(value.clone());
    }
    let classifier = kind::Classifier::new(value.py(), keep_sentinels)?;
    let mut copier = plain::Copier::new(classifier);
    copier.deferred = is_private.then(deferred::Deferred::default);
    if let Ok(copy) = copy_plainly(&mut copier, value, spare) {
        let deferred = copier.deferred.take().unwrap_or_default();
        if deferred.complete(classifier)? {
            return Ok(copy);
        }
    }
    drop(copier);
    protocol::copy(value, classifier, path)
}

fn copy_plainly<'py>(
    copier: &mut plain::Copier<'py>,
    value: &Object<'py>,
    spare: Option<Object<'py>>,
) -> plain::Plain<Object<'py>> {
    // This and the spare are dropped last, when finalizers can do no harm.
    let mut displaced = Vec::new();
    #[cfg(not(Py_3_12))]
    let _pause = raw::CollectorPause::new(value.py());
    let copy = match &spare {
        Some(spare) => reuse::begin(copier, value, spare, &mut displaced)?,
        None => copier.begin(value, plain::HELD_BY_CALLER)?,
    };
    copier.finish(value.py())?;
    Ok(copy)
}

fn pop<'py>(list: &Bound<'py, PyList>) -> PyResult<Option<Object<'py>>> {
    let Some(index) = list.len().checked_sub(1) else {
        return Ok(None);
    };
    let item = list.get_item(index)?;
    list.del_slice(index, index + 1)?;
    Ok(Some(item))
}

/// A tuple of `items`, which is `original` itself if they are the very objects that it holds.
fn tuple_like<'py>(
    original: &Bound<'py, PyTuple>,
    items: Vec<Object<'py>>,
) -> PyResult<Object<'py>> {
    if original
        .iter_borrowed()
        .zip(&items)
        .all(|(old, new)| old.is(new))
    {
        return Ok(original.clone().into_any());
    }
    Ok(PyTuple::new(original.py(), items)?.into_any())
}
