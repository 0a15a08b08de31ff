//! The part of a deadline that an interrupt must not be able to split.
//!
//! An exception sent to a thread can land between any two Python instructions, the first one of
//! an `__exit__` included. It cannot land inside a native call, so arming and disarming are here.
//! Nor can the thread move on during one, so the look at its frames and the throw are here too.

use std::ffi::c_long;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFrame, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::frames::LockRules;

#[pyclass(frozen, subclass, module = "grapharc._core")]
pub struct Guard {
    thread: AtomicU64,
    armed: AtomicBool,
    sent: AtomicBool,
    interrupted_at: Mutex<Option<Instant>>,
}

#[pymethods]
impl Guard {
    #[new]
    #[pyo3(signature = (*_args))]
    fn new(_args: &Bound<'_, PyAny>) -> Self {
        Self {
            thread: 0.into(),
            armed: false.into(),
            sent: false.into(),
            interrupted_at: None.into(),
        }
    }

    fn __enter__(slf: &Bound<'_, Self>) -> PyResult<()> {
        let thread = slf.call_method0(intern!(slf.py(), "_enter"))?.extract()?;
        slf.get().thread.store(thread, Relaxed);
        slf.get().armed.store(true, Relaxed);
        Ok(())
    }

    #[pyo3(signature = (_kind, error, _traceback, /))]
    fn __exit__(
        slf: &Bound<'_, Self>,
        _kind: &Bound<'_, PyAny>,
        error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let guard = slf.get();
        guard.armed.store(false, Relaxed);
        let py = slf.py();
        // An exception that was sent but has not landed yet lands in this empty Python call.
        // Withdrawing it instead would leave CPython 3.11 looking for it for ever.
        let landed = guard
            .sent
            .swap(false, Relaxed)
            .then(|| slf.call_method0(intern!(py, "_settle")));
        slf.call_method1(intern!(py, "_leave"), (error,))?;
        match landed {
            Some(Err(other)) if !other.is_instance_of::<PyException>(py) => Err(other),
            _ => Ok(()),
        }
    }

    #[getter]
    fn armed(&self) -> bool {
        self.armed.load(Relaxed)
    }

    fn begin_grace(&self) {
        *self
            .interrupted_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    #[pyo3(signature = (grace, /))]
    fn may_interrupt(&self, grace: f64) -> bool {
        let at = *self
            .interrupted_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        self.armed() && at.is_none_or(|at| at.elapsed().as_secs_f64() >= grace)
    }

    #[pyo3(signature = (kind, rules, base, /, *, grace, shares_thread))]
    fn throw<'py>(
        &self,
        kind: &Bound<'py, PyType>,
        rules: &LockRules,
        base: &Bound<'py, PyTuple>,
        grace: f64,
        shares_thread: bool,
    ) -> PyResult<Option<Bound<'py, PyFrame>>> {
        static CURRENT_FRAMES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (py, thread) = (kind.py(), self.thread.load(Relaxed));
        without_collection(py, || {
            let frames = CURRENT_FRAMES
                .import(py, "sys", "_current_frames")?
                .call0()?;
            let Some(top) = frames.cast::<PyDict>()?.get_item(thread)? else {
                return Ok(None);
            };
            let walk = rules.walk(top.cast_into()?, base)?;
            if !self.may_interrupt(grace) || (shares_thread && !walk.reached_base) {
                return Ok(None);
            }
            if walk.holder.is_none() {
                self.sent.store(true, Relaxed);
                self.begin_grace();
                throw_at(thread, kind);
            }
            Ok(walk.holder)
        })
    }
}

/// On Python 3.11 making a frame object can start a collection, whose finalizers give up the GIL.
fn without_collection<T>(py: Python<'_>, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    static GC: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let gc = GC
        .get_or_try_init(py, || py.import("gc").map(Bound::unbind))?
        .bind(py);
    let was_enabled = gc.call_method0("isenabled")?.is_truthy()?;
    gc.call_method0("disable")?;
    let result = work();
    if was_enabled {
        gc.call_method0("enable")?;
    }
    result
}

/// Makes `thread` raise `kind` at its next instruction.
#[allow(clippy::cast_possible_truncation, clippy::cast_possible_wrap)] // C takes it as unsigned.
fn throw_at(thread: u64, kind: &Bound<'_, PyType>) {
    // SAFETY: the GIL is held, and `kind` is a live class to which the call takes its own
    // reference. An id that names no thread is ignored.
    unsafe { ffi::PyThreadState_SetAsyncExc(thread as c_long, kind.as_ptr()) };
}
