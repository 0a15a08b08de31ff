//! Takes models and records apart, and refuses those that only the standard protocol can copy.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PySet, PyString};

use super::plain::{HELD_BY_ORIGINAL, NotPlain, Plain, require};
use super::slot::Slot;
use super::stock::Stock;
use super::{Object, raw};

/// A model's `__dict__`.
#[inline]
pub fn fields<'py>(model: &Object<'py>) -> Plain<Object<'py>> {
    let fields = raw::instance_dict(model)?;
    require(fields.is_exact_instance_of::<PyDict>())?;
    Ok(fields)
}

/// The names of the fields that a model was given.
#[inline]
pub fn given<'py>(model: &Object<'py>, slot: Slot) -> Plain<Bound<'py, PySet>> {
    Ok(slot.get(model).ok_or(NotPlain)?.cast_into_exact()?)
}

/// A model's undeclared fields: a dict, or `None`.
#[inline]
pub fn extra<'py>(model: &Object<'py>, slot: Slot) -> Plain<Object<'py>> {
    let extra = slot.get(model).ok_or(NotPlain)?;
    require(extra.is_none() || extra.is_exact_instance_of::<PyDict>())?;
    Ok(extra)
}

/// A model's private attributes: a dict, or `None`.
#[inline]
pub fn private<'py>(model: &Object<'py>, slot: Slot, stock: &Stock) -> Plain<Object<'py>> {
    let private = slot.get(model).ok_or(NotPlain)?;
    if !private.is_none() {
        let mut entries = unshared_dict(&private)?.iter();
        require(entries.all(|(_, value)| !value.is(&stock.undefined)))?;
    }
    Ok(private)
}

/// A record's `__dict__`.
pub fn attributes<'py>(record: &Object<'py>) -> Plain<Object<'py>> {
    let attributes = raw::instance_dict(record)?;
    require(
        unshared_dict(&attributes)?
            .iter()
            .all(|(name, _)| is_no_hook(&name)),
    )?;
    Ok(attributes)
}

/// A dict of which each owner's copy gets its own, even if the originals shared one. Its members
/// would then be reached twice with one reference each, so that case is not plain.
fn unshared_dict<'a, 'py>(dict: &'a Object<'py>) -> Plain<&'a Bound<'py, PyDict>> {
    require(raw::reference_count(dict) <= HELD_BY_ORIGINAL)?;
    Ok(dict.cast_exact()?)
}

/// An instance attribute such as `__deepcopy__` or `__getstate__` overrides its class.
fn is_no_hook(name: &Object<'_>) -> bool {
    let text = name
        .cast_exact::<PyString>()
        .ok()
        .and_then(|name| name.to_str().ok());
    text.is_some_and(|text| !text.starts_with("__"))
}
