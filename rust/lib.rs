//! The extension `grapharc._core`: the loops over data that the runtime spends its time in.

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _core {}
