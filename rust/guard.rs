//! The part of a deadline that an interrupt must not be able to split.
//!
//! An exception sent to a thread can land between any two Python instructions, the first one of
//! an `__exit__` included. It cannot land inside a native call, so arming and disarming are here.

use std::ffi::c_long;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{ffi, intern};

#[pyclass(frozen, subclass, module = "grapharc._core")]
pub struct Guard {
    thread: AtomicU64,
    armed: AtomicBool,
    sent: AtomicBool,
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

    #[pyo3(signature = (kind, /))]
    fn throw(&self, kind: &Bound<'_, PyType>) {
        if self.armed() {
            self.sent.store(true, Relaxed);
            throw_at(self.thread.load(Relaxed), kind);
        }
    }
}

/// Makes `thread` raise `kind` at its next instruction.
#[allow(clippy::cast_possible_truncation, clippy::cast_possible_wrap)] // C takes it as unsigned.
fn throw_at(thread: u64, kind: &Bound<'_, PyType>) {
    // SAFETY: the GIL is held, and `kind` is a live class to which the call takes its own
    // reference. An id that names no thread is ignored.
    unsafe { ffi::PyThreadState_SetAsyncExc(thread as c_long, kind.as_ptr()) };
}
