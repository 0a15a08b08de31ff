//! Copies one object through its hooks: `__deepcopy__`, `copyreg`, or the pickle protocol.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use super::Object;
use super::protocol::{Copier, Place};

const PICKLE_PROTOCOL: u8 = 4;

pub async fn copy_by_hooks<'py>(
    copier: &Copier<'py>,
    original: &Object<'py>,
) -> PyResult<Object<'py>> {
    let py = original.py();
    if let Some(hook) = hook(original, intern!(py, "__deepcopy__"))? {
        return hook.call1((&copier.memo,));
    }
    let recipe = recipe(copier, original)?;
    if recipe.is_instance_of::<PyString>() {
        // The name of a global, so there is only one of it.
        return Ok(original.clone());
    }
    let parts = recipe.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    let ([make, arguments, optional @ ..], 2..=5) = (parts.as_slice(), parts.len()) else {
        return Err(PyTypeError::new_err(
            "__reduce__ must return a name or two to five items",
        ));
    };
    let part = |index: usize| optional.get(index).filter(|part| !part.is_none());

    let mut copied_arguments = Vec::new();
    for argument in arguments.try_iter()? {
        copied_arguments.push(copier.member(argument?, Place::Unnamed).await?);
    }
    let copy = make.call1(PyTuple::new(py, copied_arguments)?)?;
    copier.remember(original, &copy)?;

    if let Some(state) = part(0) {
        restore(&copy, copier.member(state.clone(), Place::Unnamed).await?)?;
    }
    if let Some(items) = part(1) {
        for (index, item) in items.try_iter()?.enumerate() {
            let item = copier.member(item?, Place::Index(index)).await?;
            copy.call_method1(intern!(py, "append"), (item,))?;
        }
    }
    if let Some(entries) = part(2) {
        for entry in entries.try_iter()? {
            let (key, value) = pair(&entry?)?;
            let copied_key = copier.member(key.clone(), Place::Unnamed).await?;
            copy.set_item(copied_key, copier.member(value, Place::Key(key)).await?)?;
        }
    }
    Ok(copy)
}

/// A hook set to `None` counts as absent.
fn hook<'py>(object: &Object<'py>, name: &Bound<'py, PyString>) -> PyResult<Option<Object<'py>>> {
    Ok(object.getattr_opt(name)?.filter(|hook| !hook.is_none()))
}

fn recipe<'py>(copier: &Copier<'py>, original: &Object<'py>) -> PyResult<Object<'py>> {
    let (py, stock) = (original.py(), copier.classifier.stock);
    let class = original.get_type();
    if let Some(registered) = stock.reducers.bind(py).get_item(&class)?
        && registered.is_truthy()?
    {
        return registered.call1((original,));
    }
    if let Some(reduce) = hook(original, intern!(py, "__reduce_ex__"))? {
        return reduce.call1((PICKLE_PROTOCOL,));
    }
    if let Some(reduce) = hook(original, intern!(py, "__reduce__"))? {
        return reduce.call0();
    }
    let message = format!("an object of {class} has no way to be copied");
    Err(PyErr::from_value(
        stock.copy_error.bind(py).call1((message,))?,
    ))
}

fn restore<'py>(copy: &Object<'py>, state: Object<'py>) -> PyResult<()> {
    let py = copy.py();
    if let Some(set_state) = copy.getattr_opt(intern!(py, "__setstate__"))? {
        return set_state.call1((state,)).map(drop);
    }
    let (attributes, slots) = if state.is_instance_of::<PyTuple>() && state.len()? == 2 {
        pair(&state)?
    } else {
        (state, py.None().into_bound(py))
    };
    if !attributes.is_none() {
        let dict = copy.getattr(intern!(py, "__dict__"))?;
        dict.call_method1(intern!(py, "update"), (attributes,))?;
    }
    if !slots.is_none() {
        for entry in slots.call_method0(intern!(py, "items"))?.try_iter()? {
            let (name, value) = pair(&entry?)?;
            copy.setattr(name.cast::<PyString>()?, value)?;
        }
    }
    Ok(())
}

/// Unpacks any iterable of two.
fn pair<'py>(entry: &Object<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
    let items = entry.try_iter()?.take(3).collect::<PyResult<Vec<_>>>()?;
    <[_; 2]>::try_from(items)
        .map(Into::into)
        .map_err(|_| PyValueError::new_err("expected a key and a value"))
}
