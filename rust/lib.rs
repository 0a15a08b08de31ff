//! The extension `grapharc._core`: the loops over data that the runtime spends its time in.

use pyo3::prelude::*;

mod trace;

#[pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::trace::{
        ThreadIndex, TraceAppender, close_trace_files, encode_event, encode_plain_event,
        render_json, select_lines,
    };
}
