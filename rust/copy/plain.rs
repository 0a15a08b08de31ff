//! Copies a graph of objects in which no hook has a say.
//!
//! A container is first cloned shallowly, which the interpreter does with one `memcpy`, and the
//! clone's mutable members are replaced later, from a work list. So the depth of the graph costs no
//! stack. An object that only its container refers to cannot come up again, and skips the memo.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict, PyFrozenSet, PyList, PySet, PyTuple};

use super::deferred::{Deferred, Place};
use super::kind::{Classifier, Collection, Kind, Layout, ModelSlots};
use super::memo::Memo;
use super::scalar::{is_plain_key, is_scalar};
use super::slot::Slot;
use super::{Object, collections, entries, parts, raw};
use crate::arenas::Prefault;

/// The graph needs the standard protocol. Errors end here too: it will meet and report them.
pub struct NotPlain;

impl<E: std::error::Error> From<E> for NotPlain {
    fn from(_: E) -> Self {
        Self
    }
}

pub type Plain<T> = Result<T, NotPlain>;

/// A tuple is built from its finished members, so tuples within tuples do recurse.
const MAX_TUPLE_NESTING: usize = 32;
/// A copy that has come this far is likely to fill whole arenas.
const LARGE_COPY_STEPS: usize = 1024;
/// No count of references shows that the root cannot come up again.
pub const HELD_BY_CALLER: isize = 0;
/// The references to an unshared member: its container's and ours.
pub const HELD_BY_ORIGINAL: isize = 2;
/// The same, and that of the container's shallow clone.
const HELD_BY_CLONE: isize = 3;

/// A place in a shallow clone that still holds a member of the original.
enum Unfinished<'py> {
    /// Every item from this index on.
    Items(Bound<'py, PyList>, usize),
    Entry(Bound<'py, PyDict>, (Object<'py>, Object<'py>)),
    Slot(Object<'py>, Slot),
    /// An original, and its clone, which is still empty.
    Members(Object<'py>, Object<'py>, Collection),
}

pub struct Copier<'py> {
    pub classifier: Classifier,
    pub memo: Memo<'py>,
    /// The members that need the standard protocol. Without this list, the first one ends the attempt.
    pub deferred: Option<Deferred<'py>>,
    unfinished: Vec<Unfinished<'py>>,
    /// The mutable entries of the dict in hand. It is a field to keep its allocation.
    mutable_entries: Vec<(Object<'py>, Object<'py>)>,
    /// The model classes met last. No class can be edited during a plain copy.
    recent_models: [Option<ModelSlots>; 4],
    tuple_nesting: usize,
}

impl<'py> Copier<'py> {
    #[inline]
    pub fn new(classifier: Classifier) -> Self {
        Self {
            classifier,
            memo: Memo::default(),
            deferred: None,
            unfinished: Vec::new(),
            mutable_entries: Vec::new(),
            recent_models: [None; 4],
            tuple_nesting: 0,
        }
    }

    /// The copy of `original`, which may be unfinished. `known` references to it do not mean sharing.
    #[inline]
    pub fn begin(&mut self, original: &Object<'py>, known: isize) -> Plain<Object<'py>> {
        if is_scalar(original) {
            return Ok(original.clone());
        }
        if raw::reference_count(original) <= known {
            return self.clone_shallowly(original);
        }
        if let Some(copy) = self.memo.get(original) {
            return Ok(copy);
        }
        let copy = self.clone_shallowly(original)?;
        self.memo.insert(original, &copy);
        Ok(copy)
    }

    /// Like `begin`, but a member that can be deferred holds its own place for now.
    #[inline]
    pub fn begin_at(
        &mut self,
        original: &Object<'py>,
        known: isize,
        place: impl FnOnce() -> Plain<Place<'py>>,
    ) -> Plain<Object<'py>> {
        self.begin(original, known)
            .or_else(|NotPlain| self.defer(original, place()?))
    }

    #[cold]
    pub fn defer(&mut self, original: &Object<'py>, place: Place<'py>) -> Plain<Object<'py>> {
        // Something may already refer to a copy that is in the memo, and that will never be finished.
        require(self.memo.get(original).is_none())?;
        let deferred = self.deferred.as_mut().ok_or(NotPlain)?;
        deferred.members.push((original.clone(), place));
        self.mutable_entries.clear();
        Ok(original.clone())
    }

    /// For when Python code may have run.
    pub fn forget_classes(&mut self) {
        self.recent_models = [None; 4];
    }

    /// Completes every copy that has been begun.
    pub fn finish(&mut self, py: Python<'py>) -> Plain<()> {
        let (mut steps, mut _prefault) = (0_usize, None);
        while let Some(place) = self.unfinished.pop() {
            steps += 1;
            if steps == LARGE_COPY_STEPS {
                _prefault = Prefault::new(py);
            }
            match place {
                Unfinished::Items(list, start) => self.next_item(&list, start)?,
                Unfinished::Entry(dict, (key, value)) => {
                    let place = || Ok(Place::Item(dict.clone().into_any(), key.clone()));
                    dict.set_item(&key, self.begin_at(&value, HELD_BY_CLONE, place)?)?;
                }
                Unfinished::Slot(record, slot) => {
                    let value = slot.get(&record).ok_or(NotPlain)?;
                    let place = || Ok(Place::Slot(record.clone(), slot));
                    slot.set(&record, self.begin_at(&value, HELD_BY_CLONE, place)?);
                }
                Unfinished::Members(original, clone, kind) => {
                    collections::fill(self, &original, &clone, kind)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn kind(&mut self, object: &Object<'py>) -> Kind {
        if let Some(kind) = Kind::of_container(object) {
            return kind;
        }
        let mut recent = self.recent_models.iter().flatten();
        if let Some(slots) = recent.find(|slots| slots.given.belongs_to(object)) {
            return Kind::Model(*slots);
        }
        let kind = self.classifier.kind(object);
        if let Kind::Model(slots) = kind {
            self.recent_models.copy_within(..3, 1);
            self.recent_models[0] = Some(slots);
        }
        kind
    }

    fn clone_shallowly(&mut self, original: &Object<'py>) -> Plain<Object<'py>> {
        let unfinished = self.unfinished.len();
        let copied = self.deferred.as_ref().map_or(0, |all| all.copied.len());
        let clone = match self.kind(original) {
            Kind::Shared => return Ok(original.clone()),
            Kind::Dict => self.dict(original.cast_exact()?),
            Kind::List => Ok(self.list(original.cast_exact()?)),
            Kind::Tuple => self.tuple(original.cast_exact()?),
            Kind::Set => set(original),
            Kind::ByteArray => Ok(PyByteArray::from(original)?.into_any()),
            Kind::Collection(kind) => self.collection(original, kind),
            Kind::Model(slots) => self.model(original, &slots),
            Kind::RootModel(given) => self.model_fields(original, given),
            Kind::Record(layout) => self.record(original, &layout),
            Kind::Method | Kind::Other => Err(NotPlain),
        }
        .inspect_err(|_| self.forget_since(unfinished, copied))?;
        if !clone.is(original) {
            self.note_copied(original);
        }
        Ok(clone)
    }

    #[inline]
    pub fn note_copied(&mut self, original: &Object<'py>) {
        if let Some(deferred) = &mut self.deferred {
            deferred.copied.push(original.as_ptr() as usize);
        }
    }

    /// One item at a time, so that each is finished while it is in the processor's cache.
    fn next_item(&mut self, list: &Bound<'py, PyList>, start: usize) -> Plain<()> {
        for index in start..list.len() {
            let item = list.get_item(index)?;
            if !is_scalar(&item) {
                self.unfinished
                    .push(Unfinished::Items(list.clone(), index + 1));
                let copy = self.begin_at(&item, HELD_BY_CLONE, || item_of(list, index))?;
                return Ok(list.set_item(index, copy)?);
            }
        }
        Ok(())
    }

    fn list(&mut self, original: &Bound<'py, PyList>) -> Object<'py> {
        let clone = original.get_slice(0, original.len());
        if let Some(start) = original.iter().position(|item| !is_scalar(&item)) {
            self.unfinished
                .push(Unfinished::Items(clone.clone(), start));
        }
        clone.into_any()
    }

    fn dict(&mut self, original: &Bound<'py, PyDict>) -> Plain<Object<'py>> {
        // The keys come first, since cloning a sparse dict compares those that collide.
        for (key, value) in entries::beyond_scalars(original) {
            require(is_plain_key(&key))?;
            self.mutable_entries.push((key, value));
        }
        let clone = original.copy()?;
        while let Some(entry) = self.mutable_entries.pop() {
            self.unfinished
                .push(Unfinished::Entry(clone.clone(), entry));
        }
        Ok(clone.into_any())
    }

    fn collection(&mut self, original: &Object<'py>, kind: Collection) -> Plain<Object<'py>> {
        let clone = collections::empty_like(self, original, kind)?;
        self.unfinished
            .push(Unfinished::Members(original.clone(), clone.clone(), kind));
        Ok(clone)
    }

    fn tuple(&mut self, original: &Bound<'py, PyTuple>) -> Plain<Object<'py>> {
        if original.iter_borrowed().all(|item| is_scalar(&item)) {
            return Ok(original.clone().into_any());
        }
        require(self.tuple_nesting < MAX_TUPLE_NESTING)?;
        self.tuple_nesting += 1;
        let copy_item = |item| self.begin(&item, HELD_BY_ORIGINAL);
        let items = original.iter().map(copy_item).collect::<Plain<Vec<_>>>();
        self.tuple_nesting -= 1;
        Ok(super::tuple_like(original, items?)?)
    }

    /// Drops the copies begun for an object that turns out not to be plain. They would clash with the
    /// protocol's, and one that leads back to the object would begin it again without end.
    #[cold]
    fn forget_since(&mut self, unfinished: usize, copied: usize) {
        if let Some(deferred) = &mut self.deferred {
            self.unfinished.truncate(unfinished);
            for address in deferred.copied.drain(copied..) {
                self.memo.remove(address);
            }
        }
    }

    /// A model with its fields and the set of those that were given, which is all of a root model.
    fn model_fields(&mut self, original: &Object<'py>, given: Slot) -> Plain<Object<'py>> {
        let clone = raw::blank_like(original).ok_or(NotPlain)?;
        let fields = self.begin(&parts::fields(original)?, HELD_BY_ORIGINAL)?;
        raw::set_instance_dict(&clone, &fields)?;
        given.set(&clone, raw::clone_names(&parts::given(original, given)?)?);
        Ok(clone)
    }

    fn model(&mut self, original: &Object<'py>, slots: &ModelSlots) -> Plain<Object<'py>> {
        let clone = self.model_fields(original, slots.given)?;
        let extra = parts::extra(original, slots.extra)?;
        let extra = self.begin(&extra, HELD_BY_ORIGINAL)?;
        slots.extra.set(&clone, extra);
        let private = parts::private(original, slots.private, self.classifier.stock)?;
        let private = self.begin(&private, HELD_BY_ORIGINAL)?;
        slots.private.set(&clone, private);
        Ok(clone)
    }

    fn record(&mut self, original: &Object<'py>, layout: &Layout) -> Plain<Object<'py>> {
        let clone = raw::blank_like(original).ok_or(NotPlain)?;
        if layout.has_dict {
            let attributes = self.dict(parts::attributes(original)?.cast_exact()?)?;
            raw::set_instance_dict(&clone, &attributes)?;
        }
        for &slot in &layout.slots {
            let value = slot.get(original).ok_or(NotPlain)?;
            if !is_scalar(&value) {
                self.unfinished.push(Unfinished::Slot(clone.clone(), slot));
            }
            slot.set(&clone, value);
        }
        Ok(clone)
    }
}

/// Built by insertion, as the standard protocol does, so that it iterates in the same order.
fn set<'py>(original: &Object<'py>) -> Plain<Object<'py>> {
    let members = original.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    require(members.iter().all(is_plain_key))?;
    if original.is_exact_instance_of::<PySet>() {
        Ok(PySet::new(original.py(), members)?.into_any())
    } else {
        Ok(PyFrozenSet::new(original.py(), members)?.into_any())
    }
}

pub fn item_of<'py>(list: &Bound<'py, PyList>, index: usize) -> Plain<Place<'py>> {
    let index = index.into_bound_py_any(list.py())?;
    Ok(Place::Item(list.clone().into_any(), index))
}

pub fn require(condition: bool) -> Plain<()> {
    if condition { Ok(()) } else { Err(NotPlain) }
}
