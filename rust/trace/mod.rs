//! The trace file: turning values into lines, appending them, and scanning them.

#![forbid(unsafe_code)]

mod append;
mod descriptors;
mod encode;
mod expansion;
mod index;
mod lines;
mod platform;
mod render;
mod secrets;
mod text;

pub use append::TraceAppender;
pub use descriptors::close_trace_files;
pub use encode::{encode_event, render_json};
pub use expansion::may_show_secrets;
pub use index::ThreadIndex;
pub use lines::select_lines;
