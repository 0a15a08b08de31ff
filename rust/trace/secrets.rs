//! Instances whose class declares a secret. The rules are in `grapharc._redaction`.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

const MODULE: &str = "grapharc._redaction.masking";

/// Whether the class of `value` has a secret that printing or dumping it may show.
pub fn needs_masking(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    static NEEDS_MASKING: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    NEEDS_MASKING
        .import(value.py(), MODULE, "needs_masking")?
        .call1((value.get_type(),))?
        .is_truthy()
}

/// A copy of `value` with a mask in place of each secret.
pub fn masked<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static MASKED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    MASKED.import(value.py(), MODULE, "masked")?.call1((value,))
}
