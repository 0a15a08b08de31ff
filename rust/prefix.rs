//! How much of a list or a dict is left over from an earlier one.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

#[pyfunction]
#[pyo3(signature = (left, right, /))]
pub fn common_prefix(left: &Bound<'_, PyAny>, right: &Bound<'_, PyAny>) -> usize {
    if let (Ok(left), Ok(right)) = (left.cast_exact::<PyList>(), right.cast_exact::<PyList>()) {
        let pairs = left.iter().zip(right);
        return pairs.take_while(|(one, other)| one.is(other)).count();
    }
    if let (Ok(left), Ok(right)) = (left.cast_exact::<PyDict>(), right.cast_exact::<PyDict>()) {
        let pairs = left.iter().zip(right);
        return pairs
            .take_while(|(one, other)| one.0.is(&other.0) && one.1.is(&other.1))
            .count();
    }
    0
}
