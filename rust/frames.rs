//! Tells from a thread's frames whether an exception raised there could leave a lock held.
//!
//! No Python code runs during a walk, so its answer is still true when the caller acts on it.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyFrame, PyFrameMethods, PyString, PyTuple};

#[pyclass(frozen, module = "grapharc._core")]
pub struct LockRules {
    always: Vec<String>,
    unless_waiting: Vec<String>,
    innermost: Vec<String>,
    waits: Vec<(Py<PyCode>, i32)>,
    never_waiting: Vec<Py<PyCode>>,
}

pub struct Walk<'py> {
    /// The outermost frame that may hold a lock.
    pub holder: Option<Bound<'py, PyFrame>>,
    /// Whether the stack has one of the frames at which the walk was to stop.
    pub reached_base: bool,
}

#[pymethods]
impl LockRules {
    #[new]
    #[pyo3(signature = (*, always, unless_waiting, innermost, waits, never_waiting))]
    fn new(
        always: Vec<String>,
        unless_waiting: Vec<String>,
        innermost: Vec<String>,
        waits: Vec<(Py<PyCode>, i32)>,
        never_waiting: Vec<Py<PyCode>>,
    ) -> Self {
        Self {
            always,
            unless_waiting,
            innermost,
            waits,
            never_waiting,
        }
    }

    #[pyo3(signature = (top, base, /))]
    fn holder<'py>(
        &self,
        top: Option<Bound<'py, PyFrame>>,
        base: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Bound<'py, PyFrame>>> {
        top.map_or(Ok(None), |top| Ok(self.walk(top, base)?.holder))
    }
}

impl LockRules {
    /// Looks at the frames from `top` down to the first that is in `base`.
    pub fn walk<'py>(
        &self,
        top: Bound<'py, PyFrame>,
        base: &Bound<'py, PyTuple>,
    ) -> PyResult<Walk<'py>> {
        let (code, line) = (top.code(), top.line_number());
        let is_waiting = self
            .waits
            .iter()
            .any(|(wait, at)| code.is(wait) && line == *at);
        let (mut holder, mut next, mut is_top) = (None, Some(top), true);
        while let Some(frame) = next.take_if(|frame| !base.iter().any(|one| one.is(&*frame))) {
            next = frame.outer();
            if self.may_hold(&frame, is_top, is_waiting)? {
                holder = Some(frame);
            }
            is_top = false;
        }
        Ok(Walk {
            holder,
            reached_base: next.is_some(),
        })
    }

    fn may_hold(
        &self,
        frame: &Bound<'_, PyFrame>,
        is_top: bool,
        is_waiting: bool,
    ) -> PyResult<bool> {
        let name = frame.globals().get_item(intern!(frame.py(), "__name__"))?;
        let Some(name) = name.and_then(|name| name.cast_into::<PyString>().ok()) else {
            return Ok(false);
        };
        let module = name.to_string_lossy();
        let only_waits = is_waiting && !self.never_waiting.iter().any(|code| frame.code().is(code));
        Ok(is_within(&module, &self.always)
            || (!only_waits && is_within(&module, &self.unless_waiting))
            || (is_top && is_within(&module, &self.innermost)))
    }
}

fn is_within(module: &str, packages: &[String]) -> bool {
    packages
        .iter()
        .filter_map(|package| module.strip_prefix(package.as_str()))
        .any(|rest| rest.is_empty() || rest.starts_with('.'))
}
