//! Folds one step's writes into a reduced field.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PySet, PyString, PyTuple};
use pyo3::{PyTypeInfo, intern};

type Object<'py> = Bound<'py, PyAny>;

#[pyfunction]
#[pyo3(signature = (reducer, start, writes, /))]
pub fn fold<'py>(
    reducer: &Object<'py>,
    start: Object<'py>,
    writes: Vec<Object<'py>>,
) -> PyResult<Object<'py>> {
    if writes.len() > 1
        && let Some(merged) = fold_in_one_pass(reducer, &start, &writes)?
    {
        return Ok(merged);
    }
    writes
        .iter()
        .try_fold(start, |merged, write| reducer.call1((merged, write)))
}

/// The left fold without its intermediate results, where those are known not to matter.
fn fold_in_one_pass<'py>(
    reducer: &Object<'py>,
    start: &Object<'py>,
    writes: &[Object<'py>],
) -> PyResult<Option<Object<'py>>> {
    static ADD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static OR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = reducer.py();

    if reducer.is(ADD.import(py, "operator", "add")?) {
        if let Some(lists) = all_exactly::<PyList>(start, writes) {
            let items: Vec<_> = lists.into_iter().flatten().collect();
            return Ok(Some(PyList::new(py, items)?.into_any()));
        }
        if let Some(tuples) = all_exactly::<PyTuple>(start, writes) {
            let items: Vec<_> = tuples.into_iter().flatten().collect();
            return Ok(Some(PyTuple::new(py, items)?.into_any()));
        }
        if let Some(texts) = all_exactly::<PyString>(start, writes) {
            let joined = intern!(py, "").call_method1(intern!(py, "join"), (texts,))?;
            return Ok(Some(joined));
        }
    } else if reducer.is(OR.import(py, "operator", "or_")?) {
        if let Some(dicts) = all_exactly::<PyDict>(start, writes) {
            let merged = PyDict::new(py);
            for dict in dicts {
                merged.update(dict.as_mapping())?;
            }
            return Ok(Some(merged.into_any()));
        }
        if all_exactly::<PySet>(start, writes).is_some() {
            let others = PyTuple::new(py, writes)?;
            return start.call_method1(intern!(py, "union"), others).map(Some);
        }
    }
    Ok(None)
}

/// Every operand as a `T`. A subclass does not count, since it may define the operator anew.
fn all_exactly<'a, 'py, T: PyTypeInfo>(
    start: &'a Object<'py>,
    writes: &'a [Object<'py>],
) -> Option<Vec<&'a Bound<'py, T>>> {
    std::iter::once(start)
        .chain(writes)
        .map(|operand| operand.cast_exact::<T>().ok())
        .collect()
}

/// `left + right`, if that is what `add_messages` would give: all are finished messages with ids of their own.
#[pyfunction]
#[pyo3(signature = (left, right, is_finished_message, /))]
pub fn append_messages<'py>(
    left: &Bound<'py, PyList>,
    right: &Bound<'py, PyList>,
    is_finished_message: &Object<'py>,
) -> PyResult<Option<Bound<'py, PyList>>> {
    let py = left.py();
    let (merged, new_ids) = (left.get_slice(0, left.len()), PySet::empty(py)?);
    let old = merged.to_tuple();
    let mut classes = Vec::new();
    let mut id_of = |message: &Object<'py>| -> PyResult<Option<Object<'py>>> {
        let class = message.get_type();
        if !classes.iter().any(|known| class.is(known)) {
            if !is_finished_message.call1((&class,))?.is_truthy()? {
                return Ok(None);
            }
            classes.push(class);
        }
        let id = message.getattr(intern!(py, "id"))?;
        Ok(id.is_exact_instance_of::<PyString>().then_some(id))
    };
    for message in right.to_tuple() {
        match id_of(&message)? {
            Some(id) if !new_ids.contains(&id)? => new_ids.add(id)?,
            _ => return Ok(None),
        }
        merged.append(message)?;
    }
    for message in old {
        match id_of(&message)? {
            Some(id) if !new_ids.contains(&id)? => {}
            _ => return Ok(None),
        }
    }
    Ok(Some(merged))
}
