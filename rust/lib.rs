//! The extension `grapharc._core`: the loops over data that the runtime spends its time in.

use pyo3::prelude::*;

mod arenas;
mod codec;
mod copy;
mod frames;
mod guard;
mod keys;
mod merge;
mod prefix;
mod shape;
mod stamp;
mod tally;
mod trace;

// The copier reads reference counts, which mean little unless the GIL holds other threads still.
#[pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::codec::{BlobMemo, blob_hash, decode_row, encode_row, follow_references};
    #[pymodule_export]
    use crate::copy::{deepcopy, unshared_items};
    #[pymodule_export]
    use crate::frames::LockRules;
    #[pymodule_export]
    use crate::guard::Guard;
    #[pymodule_export]
    use crate::keys::unknown_keys;
    #[pymodule_export]
    use crate::merge::{append_messages, fold};
    #[pymodule_export]
    use crate::prefix::common_prefix;
    #[pymodule_export]
    use crate::shape::{validate_shape, validate_writes};
    #[pymodule_export]
    use crate::stamp::{new_checkpoint_id, timestamp};
    #[pymodule_export]
    use crate::tally::Tally;
    #[pymodule_export]
    use crate::trace::{
        ThreadIndex, TraceAppender, close_trace_files, encode_event, may_show_secrets, render_json,
        select_lines,
    };

    #[pymodule_export]
    const BUILD_PROFILE: &str = env!("BUILD_PROFILE");
}
