//! The objects that are their own copies, told at a glance and without running any code.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyString, PyTuple};

use super::{Object, raw};

#[inline]
pub fn is_scalar(object: &Object<'_>) -> bool {
    object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_none()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyBytes>()
}

/// Whether `key` is its own copy, and hashing it runs no Python code.
///
/// Any dict may hold a model's fields, where `__deepcopy__` would override the class. Refusing that
/// key everywhere saves a look-up per model.
#[inline]
pub fn is_plain_key(key: &Object<'_>) -> bool {
    if let Ok(name) = key.cast_exact::<PyString>() {
        return !raw::spells(name, c"__deepcopy__");
    }
    is_scalar(key)
        || key
            .cast_exact::<PyTuple>()
            .is_ok_and(|parts| parts.iter_borrowed().all(|part| is_scalar(&part)))
}
