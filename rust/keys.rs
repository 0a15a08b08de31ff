//! The check behind unknown input keys and undeclared writes.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyString};

#[pyfunction]
#[pyo3(signature = (values, allowed, /))]
pub fn unknown_keys<'py>(
    values: &Bound<'py, PyDict>,
    allowed: &Bound<'py, PyFrozenSet>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut unknown = Vec::new();
    // A snapshot, because the `__hash__` of a `str` subclass could edit the dict.
    for key in values.keys() {
        if !(key.is_instance_of::<PyString>() && allowed.contains(&key)?) {
            unknown.push(key);
        }
    }
    Ok(unknown)
}
