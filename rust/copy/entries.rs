//! Walks over dicts that take no reference to the entries which need no work, as most do not.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Object;
use super::scalar::{is_plain_key, is_scalar};

struct Cursor<'a, 'py> {
    dict: &'a Bound<'py, PyDict>,
    position: ffi::Py_ssize_t,
}

impl<'a, 'py> Cursor<'a, 'py> {
    fn new(dict: &'a Bound<'py, PyDict>) -> Self {
        Self { dict, position: 0 }
    }

    /// # Safety
    /// The key and the value must not be used once the dict may have changed.
    #[inline]
    unsafe fn advance(&mut self) -> Option<[Borrowed<'a, 'py, PyAny>; 2]> {
        let (mut key, mut value) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (py, dict) = (self.dict.py(), self.dict.as_ptr());
        // SAFETY: the call checks the position, and on success gives two objects that the dict owns.
        unsafe {
            (ffi::PyDict_Next(dict, &raw mut self.position, &raw mut key, &raw mut value) != 0)
                .then(|| [Borrowed::from_ptr(py, key), Borrowed::from_ptr(py, value)])
        }
    }
}

/// The entries of `dict`, but for scalars under plain keys.
#[inline]
pub fn beyond_scalars<'py>(
    dict: &Bound<'py, PyDict>,
) -> impl Iterator<Item = (Object<'py>, Object<'py>)> {
    let mut cursor = Cursor::new(dict);
    let mut left = dict.len();
    std::iter::from_fn(move || {
        loop {
            left = left.checked_sub(1)?;
            // SAFETY: only their classes and text are read before they are owned or forgotten.
            let [key, value] = unsafe { cursor.advance() }?;
            if !(is_scalar(&value) && is_plain_key(&key)) {
                return Some((key.to_owned(), value.to_owned()));
            }
        }
    })
}

/// Two dicts side by side, for as long as they have the very same plain keys. It yields each key
/// with its two values, unless they are one scalar.
pub struct SideBySide<'a, 'py> {
    cursors: [Cursor<'a, 'py>; 2],
    limit: usize,
    /// How many keys have matched so far.
    pub matched: usize,
}

impl<'a, 'py> SideBySide<'a, 'py> {
    pub fn new(left: &'a Bound<'py, PyDict>, right: &'a Bound<'py, PyDict>) -> Self {
        Self {
            cursors: [Cursor::new(left), Cursor::new(right)],
            limit: left.len().min(right.len()),
            matched: 0,
        }
    }
}

impl<'py> Iterator for SideBySide<'_, 'py> {
    type Item = [Object<'py>; 3];

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while self.matched < self.limit {
            // SAFETY: only their classes and text are read before they are owned or forgotten.
            let ([key, left], [other_key, right]) =
                unsafe { (self.cursors[0].advance()?, self.cursors[1].advance()?) };
            if !(key.is(other_key) && is_plain_key(&key)) {
                self.limit = self.matched;
                break;
            }
            self.matched += 1;
            if !(left.is(right) && is_scalar(&left)) {
                return Some([key.to_owned(), left.to_owned(), right.to_owned()]);
            }
        }
        None
    }
}
