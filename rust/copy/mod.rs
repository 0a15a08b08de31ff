//! `copy.deepcopy`, natively.
//!
//! Most state is plain: copying it calls no hook, so nothing can watch the copy being made or edit
//! the original meanwhile. `plain` tries that case first, with shortcuts that only hold then. At the
//! first object that is not plain it drops its work, and `protocol` copies by the standard rules.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

mod entries;
mod kind;
mod memo;
mod parts;
mod plain;
mod protocol;
mod raw;
mod reduce;
mod scalar;
mod slot;
mod stock;

type Object<'py> = Bound<'py, PyAny>;

#[pyfunction]
#[pyo3(signature = (value, /, path=None, *, keep_sentinels=false))]
pub fn deepcopy<'py>(
    value: &Object<'py>,
    path: Option<&Bound<'py, PyList>>,
    keep_sentinels: bool,
) -> PyResult<Object<'py>> {
    if scalar::is_scalar(value) {
        return Ok(value.clone());
    }
    let classifier = kind::Classifier::new(value.py(), keep_sentinels)?;
    let attempt = {
        #[cfg(not(Py_3_12))]
        let _pause = raw::CollectorPause::new(value.py());
        plain::copy(value, classifier)
    };
    match attempt {
        Ok(copy) => Ok(copy),
        Err(plain::NotPlain) => protocol::copy(value, classifier, path),
    }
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
