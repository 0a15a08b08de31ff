//! A check before a value is handed to `repr`, `str` or `model_dump`.
//!
//! Those recurse on the native stack and follow a shared reference each time they meet it, and
//! they cannot be stopped part way. So the value is sized first, in time linear in its objects.
//! The same walk finds the instances that have secrets.

use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PySet, PyString, PyTuple, PyType};
use rustc_hash::FxHashMap;

use super::render::MAX_DEPTH;
use super::secrets::needs_masking;

/// The values that such calls may visit for one event.
const MAX_VALUES: usize = 8 << 20;
/// A string counts as a further value for each so many code points.
const CODE_POINTS_PER_VALUE: usize = 16;
/// Pydantic takes several times the stack for a model or a dataclass that it takes for a list.
const LEVELS_PER_RECORD: usize = 4;

/// The limit that a value is over.
pub enum Excess {
    Depth,
    Size,
}

/// What a survey has found.
pub struct Admission {
    pub excess: Option<Excess>,
    pub has_secrets: bool,
}

/// Whether an instance with secrets is within as much of `value` as a trace would show.
#[pyfunction]
#[pyo3(signature = (value, /))]
pub fn may_show_secrets(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(Allowance::new().admit(value, MAX_DEPTH)?.has_secrets)
}

/// What remains of [`MAX_VALUES`].
pub struct Allowance(usize);

impl Allowance {
    pub fn new() -> Self {
        Self(MAX_VALUES)
    }

    /// Pays for expanding `value`, which may be `levels` containers deep.
    pub fn admit(&mut self, value: &Bound<'_, PyAny>, levels: usize) -> PyResult<Admission> {
        let mut survey = Survey {
            seen: FxHashMap::default(),
            visited: 0,
            limit: self.0,
            has_secrets: false,
            plain_class: None,
        };
        let (cost, excess) = match survey.extent(value, levels) {
            Ok(extent) => (extent.values, None),
            // A refusal has its price too, or many references to one value would each be sized.
            Err(Stop::Over(excess)) => (survey.visited, Some(excess)),
            Err(Stop::Python(error)) => return Err(error),
        };
        self.0 = self.0.saturating_sub(cost);
        Ok(Admission {
            excess,
            has_secrets: survey.has_secrets,
        })
    }
}

/// Whether `value` is a pydantic model. `isinstance` would run the metaclass's Python code.
pub fn is_model(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    static BASE_MODEL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    Ok(inherits(
        value,
        BASE_MODEL.import(value.py(), "pydantic", "BaseModel")?,
    ))
}

fn inherits(value: &Bound<'_, PyAny>, base: &Bound<'_, PyType>) -> bool {
    let mro = value.get_type().mro();
    mro.iter_borrowed().any(|class| class.is(base))
}

/// `Ok(None)` for an `Exception`. `KeyboardInterrupt` and its kin are no fault of the value.
pub fn tolerate<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(None),
        Err(error) => Err(error),
    }
}

/// What lies below a value when every reference is followed.
#[derive(Clone, Copy, Default)]
struct Extent {
    values: usize,
    levels: usize,
}

enum Stop {
    Over(Excess),
    Python(PyErr),
}

impl From<PyErr> for Stop {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

struct Survey<'py> {
    seen: FxHashMap<usize, Extent>,
    visited: usize,
    limit: usize,
    has_secrets: bool,
    /// The last class that was found to have none.
    plain_class: Option<Bound<'py, PyType>>,
}

impl<'py> Survey<'py> {
    fn look_for_secrets(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if self.has_secrets
            || value.is_exact_instance_of::<PyDict>()
            || value.is_exact_instance_of::<PyList>()
        {
            return Ok(());
        }
        let class = value.get_type();
        if !self.plain_class.as_ref().is_some_and(|one| one.is(&class)) {
            // A class that cannot be read may have any.
            self.has_secrets = tolerate(value.py(), needs_masking(value))?.unwrap_or(true);
            self.plain_class = Some(class);
        }
        Ok(())
    }

    fn extent(&mut self, value: &Bound<'py, PyAny>, levels: usize) -> Result<Extent, Stop> {
        if let Ok(string) = value.cast::<PyString>() {
            let values = string.code_point_len()? / CODE_POINTS_PER_VALUE;
            return Ok(Extent { values, levels: 0 });
        }
        if value.is_none() || value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() {
            return Ok(Extent::default());
        }
        let address = value.as_ptr().addr();
        match self.seen.get(&address) {
            Some(known) if known.levels > levels => return Err(Stop::Over(Excess::Depth)),
            Some(&known) => return Ok(known),
            None if self.visited > self.limit => return Err(Stop::Over(Excess::Size)),
            None => {}
        }
        self.look_for_secrets(value)?;
        let Some(parts) = tolerate(value.py(), parts(value, self.limit + 1))?.flatten() else {
            return Ok(Extent::default());
        };
        self.visited += parts.values.len();
        let below = levels
            .checked_sub(parts.levels)
            .ok_or(Stop::Over(Excess::Depth))?;
        // A cycle finds this empty entry. The callee stops at a cycle too.
        self.seen.insert(address, Extent::default());
        let mut whole = Extent {
            values: parts.values.len(),
            levels: parts.levels,
        };
        for part in &parts.values {
            let extent = self.extent(part, below)?;
            whole.values += extent.values;
            whole.levels = whole.levels.max(extent.levels + parts.levels);
            if whole.values > self.limit {
                return Err(Stop::Over(Excess::Size));
            }
        }
        self.seen.insert(address, whole);
        Ok(whole)
    }
}

struct Parts<'py> {
    values: Vec<Bound<'py, PyAny>>,
    /// The depth that their holder counts for.
    levels: usize,
}

/// Up to `most` of the values inside a container, a model or a dataclass; `None` for other objects.
fn parts<'py>(value: &Bound<'py, PyAny>, most: usize) -> PyResult<Option<Parts<'py>>> {
    static DEQUE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = value.py();
    let mut levels = 1;
    let values = if let Ok(dict) = value.cast::<PyDict>() {
        dict.iter().flat_map(<[_; 2]>::from).take(most).collect()
    } else if let Ok(list) = value.cast::<PyList>() {
        list.iter().take(most).collect()
    } else if let Ok(tuple) = value.cast::<PyTuple>() {
        tuple.iter().take(most).collect()
    } else if is_model(value)? {
        levels = LEVELS_PER_RECORD;
        let fields = value.getattr(intern!(py, "__dict__"))?;
        let extra = value.getattr(intern!(py, "__pydantic_extra__"))?;
        let dicts = [&fields, &extra].map(|dict| dict.cast::<PyDict>().ok());
        let entries = dicts.into_iter().flatten().flatten();
        entries.map(|(_, field)| field).collect()
    } else if value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>()
        || inherits(value, DEQUE.import(py, "collections", "deque")?)
    {
        value.try_iter()?.take(most).collect::<PyResult<_>>()?
    } else if let Some(names) = value
        .get_type()
        .getattr_opt(intern!(py, "__dataclass_fields__"))?
    {
        levels = LEVELS_PER_RECORD;
        let mut fields = Vec::new();
        for name in names.try_iter()? {
            fields.extend(value.getattr_opt(name?.cast::<PyString>()?)?);
        }
        fields
    } else {
        return Ok(None);
    };
    Ok(Some(Parts { values, levels }))
}
