//! `copy.deepcopy`, natively.
//!
//! Most state is plain: copying it calls no hook, so nothing can watch the copy being made or edit
//! the original meanwhile. `plain` tries that case first, with shortcuts that only hold then. At the
//! first object that is not plain it drops its work, and `protocol` copies by the standard rules.
//! Given an earlier copy, `reuse` makes the plain attempt out of that copy's objects.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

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
#[pyo3(signature = (value, /, path=None, *, keep_sentinels=false, spares=None))]
pub fn deepcopy<'py>(
    value: &Object<'py>,
    path: Option<&Bound<'py, PyList>>,
    keep_sentinels: bool,
    spares: Option<&Bound<'py, PyList>>,
) -> PyResult<Object<'py>> {
    let spare = spares.map(pop).transpose()?.flatten();
    if scalar::is_scalar(value) {
        return Ok(value.clone());
    }
    let classifier = kind::Classifier::new(value.py(), keep_sentinels)?;
    match copy_plainly(value, spare, classifier) {
        Ok(copy) => Ok(copy),
        Err(plain::NotPlain) => protocol::copy(value, classifier, path),
    }
}

fn copy_plainly<'py>(
    value: &Object<'py>,
    spare: Option<Object<'py>>,
    classifier: kind::Classifier,
) -> plain::Plain<Object<'py>> {
    // This and the spare are dropped last, when finalizers can do no harm.
    let mut displaced = Vec::new();
    #[cfg(not(Py_3_12))]
    let _pause = raw::CollectorPause::new(value.py());
    match &spare {
        Some(spare) => reuse::copy(value, spare, classifier, &mut displaced),
        None => plain::copy(value, classifier),
    }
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
