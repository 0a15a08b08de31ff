//! Events as lines of the trace file.

use std::fmt::Write;
use std::time::SystemTime;

use jiter::{CustomFormat, JsonWriter};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyFloat, PyInt, PyString, PyTuple};

use super::expansion::{Allowance, tolerate};
use super::lines::{FIELDS, Kind};
use super::render::{Json, MAX_DEPTH, Rendered, render, render_float};
use super::text::Markers;

/// Room for a small event, so that its buffer never grows.
const USUAL_LINE: usize = 512;

/// A value as JSON.
#[pyfunction]
#[pyo3(signature = (value, /))]
pub fn render_json<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    encode(value.py(), b"", |json| {
        render(json, value, Markers::AreText)
    })
}

/// The line for an event that happens now, or `None` if a value needs validating.
///
/// `values` holds 0.1.7's fields after `ts`, in line order. A dict of further keys may follow them,
/// which is the runtime's own and is not validated.
pub fn plain_event(values: &Bound<'_, PyTuple>) -> PyResult<Option<Vec<u8>>> {
    let [ts, fields @ ..] = &FIELDS;
    let present = || {
        let pairs = fields.iter().zip(values.iter_borrowed());
        pairs.filter(|(field, value)| !(field.nullable && value.is_none()))
    };
    if values.len() < fields.len() || !present().all(|(field, value)| is_plain(field.kind, &value))
    {
        return Ok(None);
    }
    // A copy, so that no code that the rendering runs can change it.
    let details = values.iter_borrowed().nth(fields.len());
    let details = details
        .map(|keys| keys.cast::<PyDict>()?.copy())
        .transpose()?;
    let line = encode_bytes(b"\n", |json| {
        json.start_object()?;
        json.write_key(ts.name)?;
        json.write_str(&timestamp())?;
        for (field, value) in present() {
            json.write_key(field.name)?;
            match field.kind {
                Kind::Float => render_float(json, value.py(), value.extract()?)?,
                Kind::Object => render(json, &value, Markers::AreText)?,
                // As in `encode_event`, which these reach unrendered.
                Kind::Text | Kind::Int => render(json, &value, Markers::AreCounts)?,
            }
        }
        for (name, value) in details.iter().flatten() {
            json.write_key(name.extract()?)?;
            render(json, &value, Markers::AreText)?;
        }
        Ok(json.end_object()?)
    })?;
    Ok(Some(line))
}

/// The line for a `TraceEvent`, whose delta may have been rendered already.
#[pyfunction]
#[pyo3(signature = (event, /))]
pub fn encode_event<'py>(event: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let fields = fields_of(event)?;
    encode(event.py(), b"\n", |json| {
        json.start_object()?;
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_none()) {
            json.write_key(name.extract()?)?;
            render(json, &value, Markers::AreCounts)?;
        }
        Ok(json.end_object()?)
    })
}

/// The dump of an event or, if pydantic cannot make one without secrets, its fields as they are.
fn fields_of<'py>(event: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let py = event.py();
    let mut dump = None;
    let admission = Allowance::new().admit(event, MAX_DEPTH)?;
    if admission.excess.is_none() && !admission.has_secrets {
        let options = [(intern!(py, "exclude_none"), true)].into_py_dict(py)?;
        let method = intern!(py, "model_dump");
        dump = tolerate(py, event.call_method(method, (), Some(&options)))?;
    }
    let fields = dump.map_or_else(|| event.getattr(intern!(py, "__dict__")), Ok)?;
    // A copy, so that no code that the rendering runs can change it.
    fields.cast::<PyDict>()?.copy()
}

/// Whether validation is sure to accept `value`, and at most turn an int into a float.
fn is_plain(kind: Kind, value: &Bound<'_, PyAny>) -> bool {
    let is_small_int = || value.is_exact_instance_of::<PyInt>() && value.extract::<i64>().is_ok();
    match kind {
        Kind::Text => value.is_exact_instance_of::<PyString>(),
        Kind::Int => is_small_int(),
        Kind::Float => value.is_exact_instance_of::<PyFloat>() || is_small_int(),
        Kind::Object => value.is_exact_instance_of::<PyDict>(),
    }
}

fn timestamp() -> String {
    // The formatter panics on a clock that is set before 1970.
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    let mut text = String::with_capacity(32);
    // Fails only after the year 9999.
    let _ = write!(text, "{}", humantime::format_rfc3339_millis(now));
    text.pop();
    text + "+00:00"
}

fn encode<'py>(
    py: Python<'py>,
    ending: &[u8],
    write: impl FnOnce(&mut Json<'_>) -> Rendered,
) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &encode_bytes(ending, write)?))
}

fn encode_bytes(ending: &[u8], write: impl FnOnce(&mut Json<'_>) -> Rendered) -> PyResult<Vec<u8>> {
    const FORMAT: CustomFormat<'_> = CustomFormat::new().separators(", ", ": ");
    let mut bytes = Vec::with_capacity(USUAL_LINE);
    let mut json = JsonWriter::with_format(&mut bytes, FORMAT);
    write(&mut json)?;
    json.finish();
    bytes.extend_from_slice(ending);
    Ok(bytes)
}
