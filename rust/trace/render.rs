//! The one walk that decides how a Python value appears in a trace.
//!
//! Its output is a fixed point: rendering it again with [`Markers::AreCounts`] gives the same
//! bytes. That is why an event comes out the same whether or not it passes through `record`.

use std::collections::TryReserveError;

use jiter::{CustomFormat, JsonWriter};
use pyo3::exceptions::PyMemoryError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple};
use rustc_hash::FxHashMap;

use super::expansion::{Allowance, Excess, is_model, tolerate};
use super::secrets::{masked, needs_masking};
use super::text::{self, Markers};

/// Containers nest this deep. Pydantic refuses to read a line that is 200 deep.
pub const MAX_DEPTH: usize = 128;
/// Once a value has taken this many bytes, its containers are cut short.
const MAX_BYTES: usize = 64 << 20;
/// The longest integer that Python and pydantic read, in characters and, rounded up, in bits.
const MAX_INT_CHARS: usize = 4300;
const MAX_INT_BITS: usize = 14_285;
/// How far past its `len` a subclass is iterated, since its iterator may never end.
const MAX_SURPLUS_ITEMS: usize = 1 << 16;

const CYCLE: &str = "<cycle>";
const TOO_DEEP: &str = "<too deep>";
const TOO_LARGE: &str = "<too large>";

pub type Json<'a> = JsonWriter<'a, CustomFormat<'static>>;
pub type Rendered<T = ()> = Result<T, Error>;
type Entries<'py> = Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>;

/// A failure that is not the fault of the value: an interrupt, or no memory.
pub struct Error(PyErr);

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self(PyMemoryError::new_err("no memory for a trace event"))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

/// Writes `value` as strict JSON, with a placeholder for each part that cannot be written.
pub fn render(json: &mut Json<'_>, value: &Bound<'_, PyAny>, markers: Markers) -> Rendered {
    let mut renderer = Renderer {
        full_at: json.position() + MAX_BYTES,
        json,
        markers,
        ancestors: Vec::new(),
        depth: 0,
        allowance: Allowance::new(),
    };
    renderer.value(value)
}

/// Writes a float as `repr` spells it, or as a string if JSON has no such number.
pub fn render_float(json: &mut Json<'_>, py: Python<'_>, value: f64) -> Rendered {
    if value == 0.0 || (1e-4..1e16).contains(&value.abs()) {
        json.write_f64(value)?;
    } else if value.is_finite() {
        // The writer spells exponents in another way than Python.
        json.write_raw(PyFloat::new(py, value).repr()?.to_str()?)?;
    } else if value.is_nan() {
        json.write_str("NaN")?;
    } else {
        json.write_str(if value > 0.0 { "Infinity" } else { "-Infinity" })?;
    }
    Ok(())
}

struct Renderer<'w, 'a> {
    json: &'w mut Json<'a>,
    markers: Markers,
    /// The addresses of the containers and models being written.
    ancestors: Vec<usize>,
    depth: usize,
    full_at: usize,
    allowance: Allowance,
}

impl Renderer<'_, '_> {
    fn value(&mut self, value: &Bound<'_, PyAny>) -> Rendered {
        if let Ok(string) = value.cast::<PyString>() {
            self.string(&text::clip(string, self.markers)?)
        } else if value.is_none() {
            Ok(self.json.write_null()?)
        } else if let Ok(flag) = value.cast::<PyBool>() {
            Ok(self.json.write_bool(flag.is_true())?)
        } else if let Ok(int) = value.cast::<PyInt>() {
            self.int(int)
        } else if value.is_instance_of::<PyDict>() {
            self.descend(value, Self::object)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            self.descend(value, Self::array)
        } else if let Ok(float) = value.cast::<PyFloat>() {
            render_float(self.json, value.py(), float.value())
        } else if value.is_instance_of::<PySet>() {
            self.descend(value, Self::array)
        } else if is_model(value)? {
            self.descend(value, Self::model)
        } else {
            match self.convert(value, PyAnyMethods::repr)? {
                Ok(repr) => self.string(&text::cut(&repr)?),
                Err(placeholder) => self.string(&placeholder),
            }
        }
    }

    fn string(&mut self, text: &str) -> Rendered {
        Ok(self.json.write_str(text)?)
    }

    fn int(&mut self, int: &Bound<'_, PyInt>) -> Rendered {
        if let Ok(small) = int.extract() {
            return Ok(self.json.write_i64(small)?);
        }
        // The methods of `int` itself, whatever a subclass makes of them.
        let class = int.py().get_type::<PyInt>();
        let bits: usize = class.call_method1("bit_length", (int,))?.extract()?;
        if bits <= MAX_INT_BITS
            && let Some(digits) = tolerate(int.py(), class.call_method1("__repr__", (int,)))?
            && digits.len()? <= MAX_INT_CHARS
        {
            return Ok(self.json.write_raw(digits.extract()?)?);
        }
        self.string(&format!("<int of {bits} bits>"))
    }

    fn is_full(&self) -> bool {
        self.json.position() > self.full_at
    }

    fn descend<'py>(
        &mut self,
        value: &Bound<'py, PyAny>,
        write: impl FnOnce(&mut Self, &Bound<'py, PyAny>) -> Rendered,
    ) -> Rendered {
        let address = value.as_ptr().addr();
        if self.ancestors.contains(&address) {
            return self.string(CYCLE);
        }
        if self.depth == MAX_DEPTH {
            return self.string(TOO_DEEP);
        }
        if self.is_full() {
            return self.string(TOO_LARGE);
        }
        self.ancestors.push(address);
        write(self, value)?;
        self.ancestors.pop();
        Ok(())
    }

    fn array(&mut self, value: &Bound<'_, PyAny>) -> Rendered {
        if let Ok(list) = value.cast_exact::<PyList>() {
            // This iterator checks the length at each step, so the list may change under it.
            self.items(list.iter())
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.items(tuple.iter())
        } else if let Some(items) = tolerate(value.py(), members(value))? {
            self.items(items.into_iter())
        } else {
            self.string(&unrenderable(value)?)
        }
    }

    fn items<'py>(&mut self, items: impl Iterator<Item = Bound<'py, PyAny>>) -> Rendered {
        self.json.start_array()?;
        self.depth += 1;
        for item in items {
            if self.is_full() {
                self.string(TOO_LARGE)?;
                break;
            }
            self.value(&item)?;
        }
        self.depth -= 1;
        Ok(self.json.end_array()?)
    }

    fn object(&mut self, dict: &Bound<'_, PyAny>) -> Rendered {
        let Some(mut entries) = tolerate(dict.py(), entries(dict))? else {
            return self.string(&unrenderable(dict)?);
        };
        let keys_are_distinct = dict.is_exact_instance_of::<PyDict>()
            && entries.iter().all(|(key, _)| is_plain_key(key));
        if !keys_are_distinct {
            entries = self.with_plain_keys(entries)?;
        }
        self.json.start_object()?;
        self.depth += 1;
        for (key, value) in &entries {
            // The outermost keys name the fields that a node wrote, so none is dropped.
            if self.depth > 1 && self.is_full() {
                self.json.write_key(TOO_LARGE)?;
                self.json.write_null()?;
                break;
            }
            self.json.write_key(key.extract()?)?;
            self.value(value)?;
        }
        self.depth -= 1;
        Ok(self.json.end_object()?)
    }

    /// Turns keys into text. Keys that become equal keep the first place and the last value.
    fn with_plain_keys<'py>(&mut self, entries: Entries<'py>) -> PyResult<Entries<'py>> {
        let mut places = FxHashMap::default();
        let mut plain: Entries<'py> = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            let name = match self.convert(&key, PyAnyMethods::str)? {
                Ok(name) => text::utf8(&name)?.into_owned(),
                Err(placeholder) => placeholder,
            };
            let key = PyString::new(key.py(), &name).into_any();
            let place = *places.entry(name).or_insert(plain.len());
            match plain.get_mut(place) {
                Some(entry) => entry.1 = value,
                None => plain.push((key, value)),
            }
        }
        Ok(plain)
    }

    fn model(&mut self, model: &Bound<'_, PyAny>) -> Rendered {
        let py = model.py();
        let method = intern!(py, "model_dump");
        let dump = self.convert(model, |shown| {
            if shown.is(model) {
                return shown.call_method0(method);
            }
            // A mask does not have its field's type.
            let options = [(intern!(py, "warnings"), false)].into_py_dict(py)?;
            shown.call_method(method, (), Some(&options))
        })?;
        match dump {
            Ok(dump) if !is_model(&dump)? => self.value(&dump),
            // A dump that is a model again could go on for ever without getting any deeper.
            Ok(_) => self.string(&unrenderable(model)?),
            Err(placeholder) => self.string(&placeholder),
        }
    }

    /// Runs the value's own code for turning into text or data, or gives a placeholder.
    /// A value that has secrets is masked first.
    fn convert<'py, T>(
        &mut self,
        value: &Bound<'py, PyAny>,
        conversion: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>,
    ) -> PyResult<Result<T, String>> {
        let admission = self.allowance.admit(value, MAX_DEPTH - self.depth)?;
        let converted = || {
            if admission.has_secrets {
                conversion(&masked(value)?)
            } else {
                conversion(value)
            }
        };
        Ok(match admission.excess {
            Some(Excess::Depth) => Err(TOO_DEEP.to_owned()),
            Some(Excess::Size) => Err(TOO_LARGE.to_owned()),
            None => match tolerate(value.py(), converted())? {
                Some(converted) => Ok(converted),
                None => Err(unrenderable(value)?),
            },
        })
    }
}

fn unrenderable(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let class = value.get_type().name()?;
    Ok(format!("<unrenderable {:.200}>", text::utf8(&class)?))
}

fn is_plain_key(key: &Bound<'_, PyAny>) -> bool {
    key.cast_exact::<PyString>()
        .is_ok_and(|key| key.to_str().is_ok())
}

/// The entries of a dict as they are now. Rendering one may run code that changes the dict.
fn entries<'py>(dict: &Bound<'py, PyAny>) -> PyResult<Entries<'py>> {
    if let Ok(exact) = dict.cast_exact::<PyDict>() {
        return Ok(exact.iter().collect());
    }
    let items = dict.call_method0(intern!(dict.py(), "items"))?;
    let pairs = snapshot(&items, dict)?;
    pairs.iter().map(PyAnyMethods::extract).collect()
}

/// The members of a set, or of a subclass. A named tuple may declare secrets.
fn members<'py>(value: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    if value.is_instance_of::<PyTuple>() && needs_masking(value)? {
        return snapshot(&masked(value)?, value);
    }
    snapshot(value, value)
}

/// What `iterable`, a view of `container`, yields now.
fn snapshot<'py>(
    iterable: &Bound<'py, PyAny>,
    container: &Bound<'py, PyAny>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    // An item takes three bytes at least, so this many fill the line.
    let most = (container.len()? + MAX_SURPLUS_ITEMS).min(MAX_BYTES / 2);
    let mut items = Vec::new();
    for item in iterable.try_iter()?.take(most) {
        items.push(item?);
    }
    Ok(items)
}
