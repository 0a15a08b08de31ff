//! Decides how an object is copied, without running any of its code.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict, PyFrozenSet, PyList, PySet, PyTuple, PyType};
use pyo3::{PyTypeInfo, intern};
use rustc_hash::FxHashMap;

use super::slot::Slot;
use super::stock::{COUNTER_METHODS, Stock};
use super::{Object, raw};

#[derive(Clone)]
pub enum Kind {
    /// Its copy is the object itself.
    Shared,
    List,
    Dict,
    Tuple,
    /// A `set` or a `frozenset`.
    Set,
    ByteArray,
    Collection(Collection),
    Method,
    /// A pydantic model that has pydantic's own `__deepcopy__`.
    Model(ModelSlots),
    /// A root model, with the slot of its `__pydantic_fields_set__`.
    RootModel(Slot),
    /// A dataclass, or any class whose state is just its attributes.
    Record(Arc<Layout>),
    /// Only its hooks can tell.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collection {
    Deque,
    OrderedDict,
    DefaultDict,
    Counter,
}

impl Kind {
    #[inline]
    pub fn of_container(object: &Object<'_>) -> Option<Self> {
        if object.is_exact_instance_of::<PyDict>() {
            Some(Self::Dict)
        } else if object.is_exact_instance_of::<PyList>() {
            Some(Self::List)
        } else if object.is_exact_instance_of::<PyTuple>() {
            Some(Self::Tuple)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy)]
pub struct ModelSlots {
    pub given: Slot,
    pub extra: Slot,
    pub private: Slot,
    /// Whether the class has no slots besides. A copy leaves any others empty.
    pub are_all: bool,
}

pub struct Layout {
    pub slots: Vec<Slot>,
    pub has_dict: bool,
}

/// What a class says about its instances. It holds until the class or a base is edited.
#[derive(Clone)]
enum Verdict {
    Always(Kind),
    UnlessRegistered(Kind),
    Clock,
    Sentinel,
}

const MAX_REMEMBERED_CLASSES: usize = 4096;

/// By class version, so an edited class misses, and no class is kept alive.
static VERDICTS: LazyLock<Mutex<FxHashMap<u32, Verdict>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy)]
pub struct Classifier {
    pub stock: &'static Stock,
    keep_sentinels: bool,
}

impl Classifier {
    pub fn new(py: Python<'_>, keep_sentinels: bool) -> PyResult<Self> {
        let stock = Stock::get(py)?;
        Ok(Self {
            stock,
            keep_sentinels,
        })
    }

    #[inline]
    pub fn kind(self, object: &Object<'_>) -> Kind {
        Kind::of_container(object).unwrap_or_else(|| self.kind_by_class(object))
    }

    fn kind_by_class(self, object: &Object<'_>) -> Kind {
        let kind = match self.verdict(object) {
            Verdict::Always(kind) => return kind,
            Verdict::UnlessRegistered(kind) => kind,
            Verdict::Clock if self.has_fixed_zone(object) => Kind::Shared,
            Verdict::Sentinel if self.keep_sentinels => Kind::Shared,
            Verdict::Clock | Verdict::Sentinel => return Kind::Other,
        };
        match self
            .stock
            .reducers
            .bind(object.py())
            .contains(object.get_type())
        {
            Ok(false) => kind,
            _ => Kind::Other,
        }
    }

    fn has_fixed_zone(self, clock: &Object<'_>) -> bool {
        let zone = clock.getattr(intern!(clock.py(), "tzinfo"));
        zone.is_ok_and(|zone| zone.is_none() || is_among(&zone.get_type(), &self.stock.values))
    }

    fn verdict(self, object: &Object<'_>) -> Verdict {
        let verdicts = || VERDICTS.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(version) = raw::class_version(object) else {
            return self.judge(&object.get_type());
        };
        if let Some(verdict) = verdicts().get(&version) {
            return verdict.clone();
        }
        let verdict = self.judge(&object.get_type());
        let mut verdicts = verdicts();
        if verdicts.len() >= MAX_REMEMBERED_CLASSES {
            verdicts.clear();
        }
        verdicts.insert(version, verdict.clone());
        verdict
    }

    #[cold]
    fn judge(self, class: &Bound<'_, PyType>) -> Verdict {
        let (py, stock) = (class.py(), self.stock);
        let is = |other: Bound<'_, PyType>| class.is(other);
        if is_among(class, &stock.atoms)
            || class
                .mro()
                .iter()
                .any(|base| base.is(PyType::type_object(py)))
        {
            return Verdict::Always(Kind::Shared);
        }
        if class.is(&stock.method) {
            return Verdict::Always(Kind::Method);
        }
        let members = Members::of(class);
        let hook = members.get("__deepcopy__");
        if is_among(class, &stock.values)
            && hook
                .as_ref()
                .is_none_or(|hook| is_among(hook, &stock.value_hooks))
        {
            return Verdict::UnlessRegistered(Kind::Shared);
        }
        if let Some(hook) = hook {
            return Verdict::Always(
                self.judge_hook(class, &hook, &members)
                    .unwrap_or(Kind::Other),
            );
        }
        if is_among(class, &stock.clocks) {
            Verdict::Clock
        } else if is(PyAny::type_object(py)) {
            Verdict::Sentinel
        } else if is(PySet::type_object(py)) || is(PyFrozenSet::type_object(py)) {
            Verdict::UnlessRegistered(Kind::Set)
        } else if is(PyByteArray::type_object(py)) {
            Verdict::UnlessRegistered(Kind::ByteArray)
        } else if let Some(collection) = self.collection(class, &members) {
            Verdict::UnlessRegistered(Kind::Collection(collection))
        } else if let Some(layout) = self.record_layout(class, &members) {
            Verdict::UnlessRegistered(Kind::Record(Arc::new(layout)))
        } else {
            Verdict::Always(Kind::Other)
        }
    }

    fn collection(self, class: &Bound<'_, PyType>, members: &Members<'_>) -> Option<Collection> {
        let stock = self.stock;
        let (_, kind) = stock
            .collections
            .iter()
            .find(|(known, _)| class.is(known))?;
        // The others are native classes, which cannot be edited.
        let is_stock = |name: &&str| {
            let method = members.get(name);
            method.is_some_and(|method| is_among(&method, &stock.counter_methods))
        };
        let is_unedited = *kind != Collection::Counter
            || (COUNTER_METHODS.iter().all(is_stock)
                && members.are_default(&["__reduce_ex__", "__del__"]));
        is_unedited.then_some(*kind)
    }

    fn judge_hook(
        self,
        class: &Bound<'_, PyType>,
        hook: &Object<'_>,
        members: &Members<'_>,
    ) -> Option<Kind> {
        let stock = self.stock;
        let is = |known: &Option<Py<PyAny>>| known.as_ref().is_some_and(|known| hook.is(known));
        if is(&stock.enum_hook) {
            return Some(Kind::Shared);
        }
        if !(members.has_default_life_cycle() && members.is_a("__dict__", &stock.dict_descriptor)) {
            return None;
        }
        if is(&stock.root_model_hook) {
            let slots = members.slots(class, &["__pydantic_fields_set__"])?;
            return Some(Kind::RootModel(slots[0]));
        }
        let names = [
            "__pydantic_fields_set__",
            "__pydantic_extra__",
            "__pydantic_private__",
        ];
        let [given, extra, private] = members.slots(class, &names)?.try_into().ok()?;
        is(&stock.model_hook).then(|| {
            Kind::Model(ModelSlots {
                given,
                extra,
                private,
                are_all: raw::has_no_native_state(class, names.len()),
            })
        })
    }

    /// The class's layout, if `object.__reduce_ex__` would copy exactly its attributes.
    fn record_layout(self, class: &Bound<'_, PyType>, members: &Members<'_>) -> Option<Layout> {
        let stock = self.stock;
        // `copyreg` leaves this list on the class when the first instance is copied.
        let names = raw::namespace(class)?.get_item("__slotnames__").ok()??;
        let slots: Vec<String> = names.cast_into_exact::<PyList>().ok()?.extract().ok()?;
        let has_dict = members.get("__dict__").is_some();

        let default_state = members.are_default(&["__getstate__", "__setstate__"])
            && (slots.is_empty() || members.are_default(&["__setattr__"]));
        let frozen_state = || {
            let is_stock = |name| {
                members
                    .get(name)
                    .is_some_and(|hook| is_among(&hook, &stock.frozen_dataclass_hooks))
            };
            let fields = members
                .get("__dataclass_fields__")
                .and_then(|fields| fields.cast_into_exact::<PyDict>().ok());
            let fields: Option<Vec<String>> =
                fields.and_then(|fields| fields.keys().extract().ok());
            let slots_are_fields = fields.is_some_and(|fields| {
                fields.len() == slots.len() && fields.iter().all(|field| slots.contains(field))
            });
            !has_dict && slots_are_fields && is_stock("__getstate__") && is_stock("__setstate__")
        };
        let plain = members.has_default_life_cycle()
            && members.are_default(&[
                "__class__",
                "__getattr__",
                "__getnewargs__",
                "__getnewargs_ex__",
                "__reduce__",
                "__reduce_ex__",
            ])
            && Members::of(&class.get_type()).are_default(&["__hash__", "__eq__"])
            && (!has_dict || members.is_a("__dict__", &stock.dict_descriptor))
            && raw::has_no_native_state(class, slots.len())
            && (default_state || frozen_state());
        let slots = members.slots(class, &slots)?;
        plain.then_some(Layout { slots, has_dict })
    }
}

fn is_among(object: &Object<'_>, known: &[Py<PyAny>]) -> bool {
    known.iter().any(|candidate| object.is(candidate))
}

/// What a class defines or inherits from anything but `object`, nearest first.
struct Members<'py>(Vec<Bound<'py, PyDict>>);

impl<'py> Members<'py> {
    fn of(class: &Bound<'py, PyType>) -> Self {
        let object = PyAny::type_object(class.py());
        let bases = class.mro().into_iter().filter(|base| !base.is(&object));
        Self(
            bases
                .filter_map(|base| raw::namespace(base.cast().ok()?))
                .collect(),
        )
    }

    fn get(&self, name: &str) -> Option<Object<'py>> {
        self.0
            .iter()
            .find_map(|namespace| namespace.get_item(name).ok()?)
    }

    fn is_a(&self, name: &str, class: &Py<PyAny>) -> bool {
        self.get(name)
            .is_some_and(|member| member.get_type().is(class))
    }

    /// The slots of these names, if each has one of its own. One listed twice would be copied twice.
    fn slots(&self, class: &Bound<'_, PyType>, names: &[impl AsRef<str>]) -> Option<Vec<Slot>> {
        let mut slots = Vec::new();
        for name in names {
            let slot = Slot::new(class, &self.get(name.as_ref())?)?;
            if slots.contains(&slot) {
                return None;
            }
            slots.push(slot);
        }
        Some(slots)
    }

    fn are_default(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.get(name).is_none())
    }

    /// Whether an instance can be made, read and dropped again without any code of its class running.
    fn has_default_life_cycle(&self) -> bool {
        self.are_default(&["__new__", "__getattribute__", "__del__"])
    }
}
