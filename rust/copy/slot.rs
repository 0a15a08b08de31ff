//! Reads and writes a `__slots__` member in place, without an attribute look-up.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::Object;

/// Where the instances of one class keep one member.
///
/// It knows the class by address alone, so that a cache of slots keeps no class alive. Once the
/// class is freed another may take that address, and `get` and `set` would then touch the wrong
/// memory. No type prevents that. The caller must find the slot by the version of a live instance's
/// class, and use it only while that class is sure to live, as it is while no Python code runs.
///
/// Access is unsynchronised, and relies on the GIL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    class: usize,
    offset: isize,
}

impl Slot {
    /// The slot behind `descriptor`, if that is a writable `__slots__` member of `class` or a base.
    pub fn new(class: &Bound<'_, PyType>, descriptor: &Object<'_>) -> Option<Self> {
        if descriptor.get_type_ptr() != &raw mut ffi::PyMemberDescr_Type {
            return None;
        }
        // SAFETY: it is a live member descriptor, which keeps its class and its definition alive.
        let (is_inherited, member) = unsafe {
            let descriptor = &*descriptor.as_ptr().cast::<ffi::PyMemberDescrObject>();
            let owner = descriptor.d_common.d_type;
            let is_inherited = ffi::PyType_IsSubtype(class.as_type_ptr(), owner) != 0;
            (is_inherited, *descriptor.d_member)
        };
        let is_ordinary = member.type_code == ffi::Py_T_OBJECT_EX && member.flags == 0;
        (is_inherited && is_ordinary).then(|| Self {
            class: class.as_ptr() as usize,
            offset: member.offset,
        })
    }

    /// Compares addresses, so it proves nothing once the slot's class is freed.
    #[inline]
    pub fn belongs_to(self, object: &Object<'_>) -> bool {
        object.get_type_ptr() as usize == self.class
    }

    /// `None` if the member is unset, as in an instance from `blank_like`.
    #[inline]
    pub fn get<'py>(self, object: &Object<'py>) -> Option<Object<'py>> {
        // SAFETY: while the slot's class lives, the cell is inside `object` and holds null or a
        // reference, to which another is added.
        unsafe { Bound::from_borrowed_ptr_or_opt(object.py(), *self.cell(object)) }
    }

    /// Dropping the old value can run any code, unless the caller keeps a reference to it.
    #[inline]
    pub fn set<'py>(self, object: &Object<'py>, value: Object<'py>) {
        // SAFETY: as in `get`. The cell takes over one reference, and gives up any that it held.
        unsafe { ffi::Py_XDECREF(self.cell(object).replace(value.into_ptr())) }
    }

    #[inline]
    fn cell(self, object: &Object<'_>) -> *mut *mut ffi::PyObject {
        assert!(self.belongs_to(object));
        object.as_ptr().wrapping_byte_offset(self.offset).cast()
    }
}
