//! Makes a plain copy out of a spare: an earlier copy, to which anything may have been done.
//!
//! The original and the spare are walked side by side. A list, dict, model or record of the spare
//! is adopted as the copy of its counterpart if it has the same class and nothing else can reach
//! it: its one reference comes from an adopted holder, and it has no weak ones. Each of its members
//! is then adopted in turn or replaced by a fresh copy, so nothing is taken on trust. Adopted
//! objects enter the memo like fresh ones, which gives the result the sharing of a fresh copy.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::deferred::Place;
use super::entries::SideBySide;
use super::kind::{Kind, Layout, ModelSlots};
use super::plain::{Copier, HELD_BY_CALLER, HELD_BY_ORIGINAL, NotPlain, Plain, item_of, require};
use super::scalar::is_plain_key;
use super::slot::Slot;
use super::{Object, parts, raw};

/// The walk recurses. What lies deeper is copied afresh.
const MAX_DEPTH: usize = 48;
/// Refilling a dict of more entries than this costs much more than cloning one.
const SMALL_DICT: usize = 16;

struct Renewer<'a, 'py> {
    copier: &'a mut Copier<'py>,
    displaced: &'a mut Vec<Object<'py>>,
    depth: usize,
}

/// Begins the copy of `root`. `displaced` receives what is taken out of the spare, since dropping
/// that can run any code.
pub fn begin<'py>(
    copier: &mut Copier<'py>,
    root: &Object<'py>,
    spare: &Object<'py>,
    displaced: &mut Vec<Object<'py>>,
) -> Plain<Object<'py>> {
    let mut renewer = Renewer {
        copier,
        displaced,
        depth: 0,
    };
    let spare = spare.clone();
    if renewer.adopt(root, &spare, HELD_BY_CALLER)? {
        return Ok(spare);
    }
    renewer.copier.begin(root, HELD_BY_CALLER)
}

impl<'py> Renewer<'_, 'py> {
    /// What must take the place of `spare`, unless that can serve as the copy of `original`.
    #[inline]
    fn renew(
        &mut self,
        original: &Object<'py>,
        spare: Object<'py>,
        place: impl FnOnce() -> Plain<Place<'py>>,
    ) -> Plain<Option<Object<'py>>> {
        let begun = match self.adopt(original, &spare, HELD_BY_ORIGINAL) {
            Ok(true) => return Ok(None),
            Ok(false) => self.copier.begin(original, HELD_BY_ORIGINAL),
            Err(not_plain) => Err(not_plain),
        };
        if begun.as_ref().is_ok_and(|copy| copy.is(&spare)) {
            return Ok(None);
        }
        self.displaced.push(spare);
        begun
            .or_else(|NotPlain| self.copier.defer(original, place()?))
            .map(Some)
    }

    /// Turns `spare` into the copy of `original`, if it can be. `known` is as in `Copier::begin`.
    #[inline]
    fn adopt(&mut self, original: &Object<'py>, spare: &Object<'py>, known: isize) -> Plain<bool> {
        if original.get_type_ptr() != spare.get_type_ptr() || !raw::is_out_of_reach(spare) {
            return Ok(false);
        }
        let is_shared = raw::reference_count(original) > known;
        let are_empty = !is_shared && is_empty_container(original) && is_empty_container(spare);
        if are_empty {
            self.copier.note_copied(original);
            return Ok(true);
        }
        self.adopt_with_members(original, spare, is_shared)
    }

    fn adopt_with_members(
        &mut self,
        original: &Object<'py>,
        spare: &Object<'py>,
        is_shared: bool,
    ) -> Plain<bool> {
        if self.depth == MAX_DEPTH || (is_shared && self.copier.memo.get(original).is_some()) {
            return Ok(false);
        }
        let kind = self.copier.kind(original);
        if !is_worth_adopting(&kind, original, spare)? {
            return Ok(false);
        }
        if is_shared {
            // Once it is in the memo, it is too late to defer it.
            if let Ok(dict) = original.cast_exact::<PyDict>() {
                require(dict.iter().take(1).all(|(key, _)| is_plain_key(&key)))?;
            }
            self.copier.memo.insert(original, spare);
        }
        self.depth += 1;
        let renewed = self.members(&kind, original, spare);
        self.depth -= 1;
        // One that failed stays in the memo half done. Its holder is deferred, and the clash must show.
        if is_shared || renewed.is_ok() {
            self.copier.note_copied(original);
        }
        renewed.map(|()| true)
    }

    #[inline]
    fn members(&mut self, kind: &Kind, original: &Object<'py>, spare: &Object<'py>) -> Plain<()> {
        match kind {
            Kind::Model(slots) => self.model(original, spare, slots),
            Kind::Record(layout) => self.record(original, spare, layout),
            Kind::Dict => self.dict(original.cast_exact()?, spare.cast_exact()?),
            _ => self.list(original.cast_exact()?, spare.cast_exact()?),
        }
    }

    fn list(&mut self, original: &Bound<'py, PyList>, spare: &Bound<'py, PyList>) -> Plain<()> {
        let (length, spare_length) = (original.len(), spare.len());
        if spare_length > length {
            let surplus = spare.get_slice(length, spare_length);
            self.displaced.push(surplus.into_any());
            spare.del_slice(length, spare_length)?;
        }
        for (index, item) in original.iter().enumerate() {
            let place = || item_of(spare, index);
            if index >= spare_length {
                spare.append(self.copier.begin_at(&item, HELD_BY_ORIGINAL, place)?)?;
            } else if let Some(copy) = self.renew(&item, spare.get_item(index)?, place)? {
                spare.set_item(index, copy)?;
            }
        }
        Ok(())
    }

    fn dict(&mut self, original: &Bound<'py, PyDict>, spare: &Bound<'py, PyDict>) -> Plain<()> {
        // A write could call the `__eq__` of a foreign key, so writes wait until those are gone.
        let mut writes = Vec::new();
        let place = |key: &Object<'py>| Ok(Place::Item(spare.clone().into_any(), key.clone()));
        let mut entries = SideBySide::new(original, spare);
        for [key, value, spare_value] in &mut entries {
            if let Some(copy) = self.renew(&value, spare_value, || place(&key))? {
                writes.push((key, copy));
            }
        }
        if entries.matched < spare.len() {
            self.truncate(spare, entries.matched)?;
        }
        for (key, copy) in writes {
            spare.set_item(key, copy)?;
        }
        if entries.matched < original.len() {
            for (key, value) in original.iter().skip(entries.matched) {
                require(is_plain_key(&key))?;
                let copy = self
                    .copier
                    .begin_at(&value, HELD_BY_ORIGINAL, || place(&key))?;
                spare.set_item(key, copy)?;
            }
        }
        Ok(())
    }

    /// Keeps the first `length` entries, and neither hashes nor compares the keys of the others.
    #[cold]
    fn truncate(&mut self, spare: &Bound<'py, PyDict>, length: usize) -> Plain<()> {
        let kept: Vec<_> = spare.iter().take(length).collect();
        self.displaced
            .extend(spare.iter().skip(length).flat_map(<[_; 2]>::from));
        spare.clear();
        for (key, value) in kept {
            spare.set_item(key, value)?;
        }
        Ok(())
    }

    fn model(
        &mut self,
        original: &Object<'py>,
        spare: &Object<'py>,
        slots: &ModelSlots,
    ) -> Plain<()> {
        self.instance_dict(&parts::fields(original)?, spare)?;

        let (given, spare_given) = (parts::given(original, slots.given)?, slots.given.get(spare));
        let is_clone = |set| raw::is_out_of_reach(set) && raw::is_small_clone(set, &given);
        if !spare_given.as_ref().is_some_and(is_clone) {
            self.displaced.extend(spare_given);
            slots.given.set(spare, raw::clone_names(&given)?);
        }

        self.slot(&parts::extra(original, slots.extra)?, spare, slots.extra)?;
        let private = parts::private(original, slots.private, self.copier.classifier.stock)?;
        self.slot(&private, spare, slots.private)
    }

    fn record(
        &mut self,
        original: &Object<'py>,
        spare: &Object<'py>,
        layout: &Layout,
    ) -> Plain<()> {
        if layout.has_dict {
            self.instance_dict(&parts::attributes(original)?, spare)?;
        }
        for &slot in &layout.slots {
            self.slot(&slot.get(original).ok_or(NotPlain)?, spare, slot)?;
        }
        Ok(())
    }

    fn instance_dict(&mut self, original: &Object<'py>, holder: &Object<'py>) -> Plain<()> {
        if let Some(copy) = self.renew(original, raw::instance_dict(holder)?, || Err(NotPlain))? {
            raw::set_instance_dict(holder, &copy)?;
        }
        Ok(())
    }

    #[inline]
    fn slot(&mut self, original: &Object<'py>, holder: &Object<'py>, slot: Slot) -> Plain<()> {
        let place = || Ok(Place::Slot(holder.clone(), slot));
        let copy = match slot.get(holder) {
            Some(spare) if spare.is_none() && original.is_none() => None,
            Some(spare) => self.renew(original, spare, place)?,
            None => Some(self.copier.begin_at(original, HELD_BY_ORIGINAL, place)?),
        };
        if let Some(copy) = copy {
            slot.set(holder, copy);
        }
        Ok(())
    }
}

#[inline]
fn is_empty_container(object: &Object<'_>) -> bool {
    match object.cast_exact::<PyDict>() {
        Ok(dict) => dict.is_empty(),
        Err(_) => object
            .cast_exact::<PyList>()
            .is_ok_and(PyListMethods::is_empty),
    }
}

/// Whether all of the spare's state can be renewed, for no more than a fresh copy would cost.
#[inline]
fn is_worth_adopting<'py>(kind: &Kind, original: &Object<'py>, spare: &Object<'py>) -> Plain<bool> {
    Ok(match kind {
        Kind::Model(slots) => slots.are_all,
        Kind::Record(_) => true,
        Kind::List => {
            2 * spare.cast_exact::<PyList>()?.len() >= original.cast_exact::<PyList>()?.len()
        }
        Kind::Dict => {
            let (original, spare) = (original.cast_exact::<PyDict>()?, spare.cast_exact()?);
            original.len() <= SMALL_DICT || starts_alike(original, spare)
        }
        _ => false,
    })
}

/// Whether the dicts agree on the first half of the original's keys.
fn starts_alike<'py>(original: &Bound<'py, PyDict>, spare: &Bound<'py, PyDict>) -> bool {
    let half = original.len() / 2;
    let mut pairs = original.iter().zip(spare).take(half);
    spare.len() >= half && pairs.all(|((key, _), (spare_key, _))| key.is(spare_key))
}
