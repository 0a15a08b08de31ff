//! Tells whether an object has been edited since it was encoded or decoded.
//!
//! Scalars and tuples cannot change. So an object is as it was if each list, dict, set and model
//! within it still has the very same members. Those are kept alive, so none can lose its address
//! to another object.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet, PyString, PyTuple};
use pyo3::{ffi, intern};

use super::Object;

/// What the mutable parts of an object held.
#[derive(Default)]
pub struct Witness {
    /// Each with the number of its members.
    holders: Vec<(Py<PyAny>, usize)>,
    members: Vec<Py<PyAny>>,
}

#[derive(Clone, Copy, Default)]
pub struct Position {
    holders: usize,
    members: usize,
}

impl Witness {
    pub fn is_empty(&self) -> bool {
        self.holders.is_empty()
    }

    pub fn end(&self) -> Position {
        Position {
            holders: self.holders.len(),
            members: self.members.len(),
        }
    }

    pub fn split_off(&mut self, start: Position) -> Self {
        Self {
            holders: self.holders.drain(start.holders..).collect(),
            members: self.members.drain(start.members..).collect(),
        }
    }

    /// Notes that `holder` has the members of `contents`, which is itself or a shallow copy.
    /// False if they cannot all be read.
    pub fn note(&mut self, holder: &Object<'_>, contents: &Object<'_>) -> bool {
        let start = self.members.len();
        let is_whole = all_members(contents, |member| {
            self.members.push(member.clone().unbind());
            true
        });
        let count = self.members.len() - start;
        self.holders.push((holder.clone().unbind(), count));
        is_whole
    }

    pub fn still_holds(&self, py: Python<'_>) -> bool {
        let mut rest = self.members.as_slice();
        self.holders.iter().all(|(holder, count)| {
            let noted;
            (noted, rest) = rest.split_at(*count);
            has_members(holder.bind(py), noted)
        })
    }

    pub fn references_to(&self, object: &Object<'_>) -> usize {
        let holders = self.holders.iter();
        holders.filter(|(holder, _)| holder.is(object)).count()
    }
}

#[inline]
fn has_members(holder: &Object<'_>, noted: &[Py<PyAny>]) -> bool {
    // The only sets are those of a model's field names, which are stored in no order.
    if let Ok(set) = holder.cast_exact::<PySet>() {
        return set.len() == noted.len()
            && noted.iter().all(|name| set.contains(name).unwrap_or(false));
    }
    let mut noted = noted.iter();
    all_members(holder, |member| {
        noted.next().is_some_and(|one| one.is(member))
    }) && noted.next().is_none()
}

/// Whether `accept`, which must run no Python code, takes every member. Those of a model are its
/// class and the four attributes that hold its state.
#[inline]
fn all_members<'py>(holder: &Object<'py>, mut accept: impl FnMut(&Object<'py>) -> bool) -> bool {
    if let Ok(dict) = holder.cast_exact::<PyDict>() {
        dict.is_empty() || all_keys_and_values(dict, accept)
    } else if let Ok(list) = holder.cast_exact::<PyList>() {
        list.iter().all(|item| accept(&item))
    } else if let Ok(tuple) = holder.cast_exact::<PyTuple>() {
        tuple.as_slice().iter().all(accept)
    } else if let Ok(set) = holder.cast_exact::<PySet>() {
        set.iter().all(|item| accept(&item))
    } else {
        let py = holder.py();
        let attributes = [
            intern!(py, "__dict__"),
            intern!(py, "__pydantic_fields_set__"),
            intern!(py, "__pydantic_extra__"),
            intern!(py, "__pydantic_private__"),
        ];
        accept(&holder.get_type())
            && attributes
                .into_iter()
                .all(|name| attribute(holder, name).is_ok_and(|value| accept(&value)))
    }
}

/// Takes no references, which would cost more than the walk. `accept` must run no Python code.
#[inline]
fn all_keys_and_values<'py>(
    dict: &Bound<'py, PyDict>,
    mut accept: impl FnMut(&Object<'py>) -> bool,
) -> bool {
    let (mut position, mut key, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: each call that succeeds gives two objects that the dict owns. With the GIL held and no
    // Python code running, it keeps them for as long as they are borrowed.
    unsafe {
        while ffi::PyDict_Next(
            dict.as_ptr(),
            &raw mut position,
            &raw mut key,
            &raw mut value,
        ) != 0
        {
            if ![key, value]
                .into_iter()
                .all(|member| accept(&Borrowed::from_ptr(dict.py(), member)))
            {
                return false;
            }
        }
    }
    true
}

/// `object.__getattribute__`, which passes by the slow dispatch to a model's `__getattr__`.
#[inline]
fn attribute<'py>(model: &Object<'py>, name: &Bound<'py, PyString>) -> PyResult<Object<'py>> {
    // SAFETY: both are live, and the call returns a new reference or null with an error set.
    unsafe {
        let value = ffi::PyObject_GenericGetAttr(model.as_ptr(), name.as_ptr());
        Bound::from_owned_ptr_or_err(model.py(), value)
    }
}
