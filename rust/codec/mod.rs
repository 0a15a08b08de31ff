//! The saver's encoding: `MessagePack`, in which large parts are stored apart and named by their hash.
//!
//! A row is a pair of a head, which stands alone, and a body, which may refer to blobs. Equal parts
//! get equal names, so they are stored once. `forms` is the Python object that knows all types but
//! the scalars, lists, dicts, tuples and ordinary pydantic models.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

mod chunks;
mod decode;
mod encode;
mod memo;
mod weight;
mod wire;
mod witness;

pub use decode::decode_row;
pub use encode::encode_row;
pub use memo::BlobMemo;

use wire::{Hash, Token};

type Object<'py> = Bound<'py, PyAny>;

/// Both directions recurse, and this many levels fit a thread's stack of 512 KiB.
const MAX_DEPTH: usize = 400;
/// The name of a generic class has levels of its own.
const MAX_SHAPE_DEPTH: usize = 32;

#[pyfunction]
#[pyo3(signature = (key, data, /))]
pub fn blob_hash(key: &[u8], data: &[u8]) -> PyResult<Hash> {
    Ok(wire::hash(key.try_into()?, data))
}

#[pyfunction]
#[pyo3(signature = (rows, known, found, /))]
pub fn follow_references<'py>(
    rows: Vec<Bound<'py, PyBytes>>,
    known: &Bound<'py, PyDict>,
    found: &Bound<'py, PyDict>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let (mut pending, mut missing) = (rows, Vec::new());
    let mut seen = rustc_hash::FxHashSet::default();
    while let Some(row) = pending.pop() {
        let mut rest = row.as_bytes();
        while !rest.is_empty() {
            let (Token::Blob(hash) | Token::Chunk(hash)) = wire::read(&mut rest)? else {
                continue;
            };
            if !seen.insert(hash) {
                continue;
            }
            let name = PyBytes::new(row.py(), &hash);
            if found.contains(&name)? {
                continue;
            }
            match known.get_item(&name)? {
                Some(blob) => {
                    found.set_item(name, &blob)?;
                    pending.push(blob.cast_into()?);
                }
                None => missing.push(name),
            }
        }
    }
    Ok(missing)
}

fn malformed(what: &str) -> PyErr {
    PyValueError::new_err(what.to_owned())
}
