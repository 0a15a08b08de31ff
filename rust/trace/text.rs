//! Python strings as UTF-8 of a bounded length.

use std::borrow::Cow;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySlice, PyString};

/// The code points that are kept of a long string.
const KEPT: usize = 2000;
const MARKER_START: &str = "…[truncated ";
const MARKER_END: &str = " chars]";
/// Enough code points for a marker with any count.
const MARKER_ROOM: usize = 40;

/// What a truncation marker at the end of a string means.
#[derive(Clone, Copy, PartialEq)]
pub enum Markers {
    /// Nothing: the string comes from the program.
    AreText,
    /// The string has been clipped before, and the marker says by how much.
    AreCounts,
}

/// The text of a string, with U+FFFD for each surrogate.
pub fn utf8<'a>(string: &'a Bound<'_, PyString>) -> PyResult<Cow<'a, str>> {
    if let Ok(text) = string.to_str() {
        return Ok(Cow::Borrowed(text));
    }
    // `to_string_lossy` would put three replacement characters for one surrogate.
    let py = string.py();
    let encoded = py
        .get_type::<PyString>()
        .call_method1("encode", (string, "utf-32-le", "surrogatepass"))?
        .cast_into::<PyBytes>()?;
    let (code_points, _) = encoded.as_bytes().as_chunks();
    Ok(code_points
        .iter()
        .map(|&bytes| char::from_u32(u32::from_le_bytes(bytes)))
        .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect())
}

/// The start of a string, with no sign of what is left out.
pub fn cut(string: &Bound<'_, PyString>) -> PyResult<String> {
    slice(string, 0, KEPT)
}

/// A string, or its start and a marker that counts the rest.
pub fn clip<'a>(string: &'a Bound<'_, PyString>, markers: Markers) -> PyResult<Cow<'a, str>> {
    let mut length = string.code_point_len()?;
    if length <= KEPT {
        return utf8(string);
    }
    if markers == Markers::AreCounts
        && let Some((width, count)) = marker(&slice(string, length - MARKER_ROOM, length)?)
    {
        if length - width <= KEPT {
            return utf8(string);
        }
        length = (length - width).saturating_add(count);
    }
    let (start, rest) = (cut(string)?, length - KEPT);
    Ok(format!("{start}{MARKER_START}{rest}{MARKER_END}").into())
}

/// The width in code points and the count of the marker that `text` ends with.
fn marker(text: &str) -> Option<(usize, usize)> {
    let (before, count) = text.strip_suffix(MARKER_END)?.rsplit_once(MARKER_START)?;
    Some((text[before.len()..].chars().count(), count.parse().ok()?))
}

/// Slices before encoding, because a string keeps its UTF-8 form for as long as it lives.
fn slice(string: &Bound<'_, PyString>, start: usize, end: usize) -> PyResult<String> {
    let py = string.py();
    let range = PySlice::new(py, start.cast_signed(), end.cast_signed(), 1);
    let part = py
        .get_type::<PyString>()
        .call_method1(intern!(py, "__getitem__"), (string, range))?;
    Ok(utf8(part.cast()?)?.into_owned())
}
