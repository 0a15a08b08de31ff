//! Validates a value that already has its declared type, which is nearly every one, without pydantic.
//!
//! A shape is what `_state/shapes.py` makes of a core schema. Anything that it does not match exactly
//! is left to pydantic, so nothing is ever converted or refused here.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{PyTypeInfo, intern};

type Object<'py> = Bound<'py, PyAny>;

const MAX_DEPTH: usize = 8;

#[pyfunction]
#[pyo3(signature = (shape, otherwise, value, /))]
pub fn validate_shape<'py>(
    shape: &Object<'py>,
    otherwise: &Object<'py>,
    value: &Object<'py>,
) -> PyResult<Object<'py>> {
    match rebuilt(value, shape, MAX_DEPTH) {
        Some(valid) => Ok(valid),
        None => otherwise.call1((value,)),
    }
}

#[pyfunction]
#[pyo3(signature = (update, shapes, /))]
pub fn validate_writes<'py>(
    update: &Object<'py>,
    shapes: &Bound<'py, PyDict>,
) -> Option<Bound<'py, PyDict>> {
    with_values_rebuilt(update, |name, value| {
        let shape = shapes
            .get_item(name.cast_exact::<PyString>().ok()?)
            .ok()??;
        rebuilt(value, &shape, MAX_DEPTH)
    })
}

/// As pydantic does, it makes each container anew that the shape describes.
fn rebuilt<'py>(value: &Object<'py>, shape: &Object<'py>, depth: usize) -> Option<Object<'py>> {
    if is_kept(value, shape) {
        return Some(value.clone());
    }
    let (py, depth) = (value.py(), depth.checked_sub(1)?);
    let parts = shape.cast_exact::<PyTuple>().ok()?;
    let (kind, member) = (parts.get_item(0).ok()?, parts.get_item(1).ok()?);
    if kind.is(PyList::type_object(py)) {
        let list = value.cast_exact::<PyList>().ok()?;
        let list = list.get_slice(0, list.len());
        for (index, item) in list.iter().enumerate() {
            if !is_kept(&item, &member) {
                list.set_item(index, rebuilt(&item, &member, depth)?).ok()?;
            }
        }
        Some(list.into_any())
    } else if kind.is(PyDict::type_object(py)) {
        let key_shape = parts.get_item(2).ok()?;
        let entry = |key: &Object<'py>, value: &Object<'py>| {
            is_kept(key, &key_shape).then(|| rebuilt(value, &member, depth))?
        };
        with_values_rebuilt(value, entry).map(Bound::into_any)
    } else if value.is_none() {
        Some(value.clone())
    } else {
        rebuilt(value, &member, depth)
    }
}

#[inline]
fn is_kept(value: &Object<'_>, shape: &Object<'_>) -> bool {
    shape.is_none()
        || value.get_type_ptr().cast() == shape.as_ptr()
        || shape
            .cast_exact::<PyDict>()
            .is_ok_and(|tags| has_its_tag(value, tags).unwrap_or(false))
}

/// Whether a message's `type` is the one that its class goes by.
fn has_its_tag(message: &Object<'_>, tags: &Bound<'_, PyDict>) -> Option<bool> {
    let tag = tags.get_item(message.get_type()).ok()??;
    let own = message.getattr(intern!(message.py(), "type")).ok()?;
    own.cast_exact::<PyString>().ok()?.as_any().eq(tag).ok()
}

fn with_values_rebuilt<'py>(
    dict: &Object<'py>,
    rebuild: impl Fn(&Object<'py>, &Object<'py>) -> Option<Object<'py>>,
) -> Option<Bound<'py, PyDict>> {
    // Nobody else can resize the copy while it is walked.
    let copy = dict.cast_exact::<PyDict>().ok()?.copy().ok()?;
    let mut changed = Vec::new();
    for (key, value) in &copy {
        let valid = rebuild(&key, &value)?;
        if !valid.is(&value) {
            changed.push((key, valid));
        }
    }
    for (key, valid) in changed {
        copy.set_item(key, valid).ok()?;
    }
    Some(copy)
}
