//! Finds values that need no copy: plain ones of which no mutable part can be reached from elsewhere.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::kind::{Classifier, Kind};
use super::plain::{Copier, NotPlain, Plain, require};
use super::scalar::{is_plain_key, is_scalar};
use super::{Object, entries, parts, raw};

#[pyfunction]
#[pyo3(signature = (items, /))]
pub fn unshared_items(items: &Bound<'_, PyList>) -> PyResult<Vec<bool>> {
    let mut classes = Copier::new(Classifier::new(items.py(), false)?);
    #[cfg(not(Py_3_12))]
    let _pause = raw::CollectorPause::new(items.py());
    let mut pending = Vec::new();
    let verdicts = items.iter().map(|item| {
        pending.clear();
        pending.push(item);
        while let Some(part) = pending.pop() {
            if open(&part, &mut classes, &mut pending).is_err() {
                return false;
            }
        }
        true
    });
    Ok(verdicts.collect())
}

/// Checks one object, and leaves its members on `pending`. With one reference each, they form no cycle.
fn open<'py>(
    part: &Object<'py>,
    classes: &mut Copier<'py>,
    pending: &mut Vec<Object<'py>>,
) -> Plain<()> {
    if is_scalar(part) {
        return Ok(());
    }
    let kind = classes.kind(part);
    if matches!(kind, Kind::Shared)
        || (part.is_exact_instance_of::<PyTuple>() && is_plain_key(part))
    {
        return Ok(());
    }
    require(raw::is_out_of_reach(part))?;
    match kind {
        Kind::List => pending.extend(
            part.cast_exact::<PyList>()?
                .iter()
                .filter(|item| !is_scalar(item)),
        ),
        Kind::Tuple => pending.extend(part.cast_exact::<PyTuple>()?.iter()),
        Kind::Dict => {
            for (key, value) in entries::beyond_scalars(part.cast_exact()?) {
                require(is_plain_key(&key))?;
                pending.push(value);
            }
        }
        Kind::Model(slots) if slots.are_all => {
            require(raw::is_out_of_reach(
                parts::given(part, slots.given)?.as_any(),
            ))?;
            pending.push(parts::fields(part)?);
            pending.push(parts::extra(part, slots.extra)?);
            pending.push(parts::private(
                part,
                slots.private,
                classes.classifier.stock,
            )?);
        }
        Kind::Record(layout) => {
            if layout.has_dict {
                pending.push(parts::attributes(part)?);
            }
            for slot in &layout.slots {
                pending.push(slot.get(part).ok_or(NotPlain)?);
            }
        }
        // A set too, since its copy may iterate in another order.
        _ => return Err(NotPlain),
    }
    Ok(())
}
