//! The calls into the interpreter that `PyO3` has no safe form of.
//!
//! A `Bound` proves that its object is live and that the thread is attached. Two things are
//! assumed: that the GIL keeps other threads out, for which the module declares `gil_used`, and
//! that objects are laid out as in the `CPython` version built for. No function is marked `unsafe`,
//! but those that say "must" rely on their caller.

use std::ffi::{CStr, c_int};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySet, PyString, PyType};

use super::Object;

pub fn reference_count(object: &Object<'_>) -> isize {
    // SAFETY: a `Bound` points to a live object.
    unsafe { ffi::Py_REFCNT(object.as_ptr()) }
}

/// Whether nothing leads to `member` but its holder and the caller's own reference.
/// It only counts, so the caller must know that the other reference is the holder's.
#[inline]
pub fn is_out_of_reach(member: &Object<'_>) -> bool {
    reference_count(member) == 2 && !has_weak_references(member)
}

fn has_weak_references(object: &Object<'_>) -> bool {
    // SAFETY: a live object keeps its class alive. An offset other than zero, which may be
    // negative, leads to the head of the object's list of weak references.
    unsafe {
        let offset = (*object.get_type_ptr()).tp_weaklistoffset;
        let head = object.as_ptr().byte_offset(offset);
        offset != 0 && !head.cast::<*mut ffi::PyObject>().read().is_null()
    }
}

/// Whether `text` equals `ascii`, which must be ASCII. Most strings are told by their length alone.
#[inline]
pub fn spells(text: &Bound<'_, PyString>, ascii: &CStr) -> bool {
    // SAFETY: every string starts with this header, and the comparison cannot fail.
    unsafe {
        let length = (*text.as_ptr().cast::<ffi::PyASCIIObject>()).length;
        length.cast_unsigned() == ascii.count_bytes()
            && ffi::PyUnicode_CompareWithASCIIString(text.as_ptr(), ascii.as_ptr()) == 0
    }
}

/// A number that no other class of this interpreter ever has, if one is assigned. Editing the class
/// or a base retires it, so it may be stale once Python code has run.
pub fn class_version(object: &Object<'_>) -> Option<u32> {
    // SAFETY: a live object keeps its class alive.
    let version = unsafe { (*object.get_type_ptr()).tp_version_tag };
    (version != 0).then_some(version)
}

/// The attributes that `class` itself defines, read without running its metaclass.
/// This is the class's own dict. The caller must not write to it: type caches would go stale.
pub fn namespace<'py>(class: &Bound<'py, PyType>) -> Option<Bound<'py, PyDict>> {
    // SAFETY: `class` is live, and the call returns a new reference or null.
    #[cfg(Py_3_12)]
    let dict = unsafe {
        Bound::from_owned_ptr_or_opt(class.py(), ffi::PyType_GetDict(class.as_type_ptr()))
    };
    // SAFETY: `class` is live and owns `tp_dict`, to which a new reference is taken.
    #[cfg(not(Py_3_12))]
    let dict =
        unsafe { Bound::from_borrowed_ptr_or_opt(class.py(), (*class.as_type_ptr()).tp_dict) };
    dict?.cast_into().ok()
}

/// Whether instances hold nothing but a `__dict__`, weak references and `slots` slots.
/// It goes by size alone, so the caller must know that the class has that many distinct slots.
pub fn has_no_native_state(class: &Bound<'_, PyType>, slots: usize) -> bool {
    // SAFETY: `class` is live, and no Python code runs while this reference exists.
    let class = unsafe { &*class.as_type_ptr() };
    let pointers =
        slots + usize::from(class.tp_dictoffset > 0) + usize::from(class.tp_weaklistoffset > 0);
    let size = size_of::<ffi::PyObject>() + pointers * size_of::<usize>();
    class.tp_itemsize == 0 && usize::try_from(class.tp_basicsize).is_ok_and(|actual| actual <= size)
}

/// An empty instance of the object's class, if `object.__new__` is what makes them.
/// No `__init__` has run and its slots are unset, which its `__del__`, if any, may come to see.
pub fn blank_like<'py>(object: &Object<'py>) -> Option<Object<'py>> {
    let class = object.get_type_ptr();
    // SAFETY: the class is live. `object.__new__` would give Python code a zeroed instance too, so
    // a native base has to tolerate one. `tp_alloc` returns a new reference, or null with an error
    // set.
    unsafe {
        let by_object_new = std::ptr::fn_addr_eq((*class).tp_new?, ffi::PyBaseObject_Type.tp_new?);
        if !by_object_new || ffi::PyType_GetFlags(class) & ffi::Py_TPFLAGS_IS_ABSTRACT != 0 {
            return None;
        }
        Bound::from_owned_ptr_or_err(object.py(), (*class).tp_alloc?(class, 0)).ok()
    }
}

/// The object's own `__dict__`, made if need be. `object` must not be a class: see `namespace`.
pub fn instance_dict<'py>(object: &Object<'py>) -> PyResult<Object<'py>> {
    // SAFETY: the call takes any live object, and returns a new reference or null with an error
    // set.
    unsafe {
        let dict = ffi::PyObject_GenericGetDict(object.as_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(object.py(), dict)
    }
}

/// `object` must not be a class. Dropping the old dict can run any code. From 3.13 on an instance
/// may have inline attributes, which only the descriptor is sure to retire.
#[cfg(Py_3_13)]
pub fn set_instance_dict(object: &Object<'_>, dict: &Object<'_>) -> PyResult<()> {
    set_attribute(object, pyo3::intern!(object.py(), "__dict__"), dict)
}

/// `object` must not be a class. Dropping the old dict can run any code.
#[cfg(not(Py_3_13))]
pub fn set_instance_dict(object: &Object<'_>, dict: &Object<'_>) -> PyResult<()> {
    // SAFETY: both are live. The call checks that `object` has room for a dict and that `dict` is
    // one, and takes its own reference to it.
    let status = unsafe {
        ffi::PyObject_GenericSetDict(object.as_ptr(), dict.as_ptr(), std::ptr::null_mut())
    };
    outcome(object.py(), status)
}

/// `object.__setattr__(object, name, value)`, which passes by the class's own `__setattr__`.
/// Unlike that, it does not refuse an object with a native setter, such as a class, so the caller
/// must pass none. A descriptor, or dropping the old value, can run any code.
pub fn set_attribute(
    object: &Object<'_>,
    name: &Bound<'_, PyString>,
    value: &Object<'_>,
) -> PyResult<()> {
    // SAFETY: all three are live, and the call takes its own reference to `value`.
    let status =
        unsafe { ffi::PyObject_GenericSetAttr(object.as_ptr(), name.as_ptr(), value.as_ptr()) };
    outcome(object.py(), status)
}

fn outcome(py: Python<'_>, status: c_int) -> PyResult<()> {
    if status < 0 {
        return Err(PyErr::fetch(py));
    }
    Ok(())
}

/// `set.copy` for the names of a model's given fields. It reuses the stored hashes.
pub fn clone_names<'py>(set: &Bound<'py, PySet>) -> PyResult<Object<'py>> {
    // SAFETY: `set` is live, and the call returns a new reference to a set, or null with an error.
    let clone = unsafe {
        Bound::from_owned_ptr_or_err(set.py(), ffi::PySet_New(set.as_ptr()))?.cast_into_unchecked()
    };
    untrack_names(&clone);
    Ok(clone.into_any())
}

/// Spares the cycle collector a set of field names, which is half of its work on a small model.
/// Names close no cycle. One that a program closed through this set would not be collected.
pub fn untrack_names(set: &Bound<'_, PySet>) {
    // SAFETY: `set` is live and of a collected type. Its destructor allows for it being untracked.
    unsafe { ffi::PyObject_GC_UnTrack(set.as_ptr().cast()) }
}

/// Whether `candidate` is what `clone_names(set)` would give, down to its order. It is only known for
/// the smallest table without deleted entries, which is cloned cell by cell.
pub fn is_small_clone(candidate: &Object<'_>, set: &Bound<'_, PySet>) -> bool {
    if !candidate.is_exact_instance_of::<PySet>() {
        return false;
    }
    // SAFETY: both are live sets, and no Python code runs while these references exist.
    let [candidate, set] =
        [candidate.as_ptr(), set.as_ptr()].map(|set| unsafe { &*set.cast::<ffi::PySetObject>() });
    let is_small = |set: &ffi::PySetObject| {
        std::ptr::eq(set.table, set.smalltable.as_ptr()) && set.fill == set.used
    };
    let mut cells = candidate.smalltable.iter().zip(&set.smalltable);
    is_small(candidate)
        && is_small(set)
        && candidate.finger == 0
        && cells.all(|(left, right)| left.key == right.key)
}

/// Keeps allocations from starting the cycle collector while it lives. Dropping the last reference
/// to an object still runs its finalizer.
/// From 3.12 on the collector only runs between bytecodes.
#[cfg(not(Py_3_12))]
pub struct CollectorPause<'py> {
    was_enabled: bool,
    _gil: Python<'py>,
}

#[cfg(not(Py_3_12))]
impl<'py> CollectorPause<'py> {
    pub fn new(py: Python<'py>) -> Self {
        // SAFETY: the GIL is held.
        let was_enabled = unsafe { ffi::PyGC_Disable() } != 0;
        Self {
            was_enabled,
            _gil: py,
        }
    }
}

#[cfg(not(Py_3_12))]
impl Drop for CollectorPause<'_> {
    fn drop(&mut self) {
        if self.was_enabled {
            // SAFETY: the GIL is held.
            unsafe { ffi::PyGC_Enable() };
        }
    }
}
