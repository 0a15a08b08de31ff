//! Copies any graph of objects in the order of `copy.deepcopy`, with a real dict as the memo.
//!
//! Hooks can read and write that memo, and edit the containers around them. Each object's copy is
//! an `async fn` that awaits the copies of its members. Nothing waits for I/O: this only moves the
//! recursion to the heap, so that no depth can overflow a small thread's stack.

use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pyo3::exceptions::{PyRecursionError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use super::kind::{Classifier, Kind};
use super::scalar::is_scalar;
use super::{Object, raw, reduce};

/// One level of a user's data takes up to three of these, as in object, state tuple, slot dict.
const MAX_FRAMES: usize = 4096;

/// Where a member stands in its container, for the error that names it.
pub enum Place<'py> {
    Index(usize),
    Key(Object<'py>),
    Unnamed,
}

type Frame<'a, 'py> = Pin<Box<dyn Future<Output = PyResult<Object<'py>>> + 'a>>;

pub struct Copier<'py> {
    pub classifier: Classifier,
    pub memo: Bound<'py, PyDict>,
    asked: Cell<Option<(Object<'py>, Place<'py>)>>,
    answer: Cell<Option<Object<'py>>>,
}

/// On failure, `path` receives the keys and indexes that lead to the object at fault.
pub fn copy<'py>(
    root: &Object<'py>,
    classifier: Classifier,
    path: Option<&Bound<'py, PyList>>,
) -> PyResult<Object<'py>> {
    let mut places = Vec::new();
    let outcome = Copier::new(root.py(), classifier).copy_of(root, &mut places);
    if let (Err(_), Some(path)) = (&outcome, path) {
        for place in places {
            match place {
                Place::Index(index) => path.append(index)?,
                Place::Key(key) => path.append(key)?,
                Place::Unnamed => {}
            }
        }
    }
    outcome
}

impl<'py> Copier<'py> {
    pub fn new(py: Python<'py>, classifier: Classifier) -> Self {
        Self {
            classifier,
            memo: PyDict::new(py),
            asked: Cell::new(None),
            answer: Cell::new(None),
        }
    }

    /// On failure, `places` leads to the object at fault.
    pub fn copy_of(
        &self,
        root: &Object<'py>,
        places: &mut Vec<Place<'py>>,
    ) -> PyResult<Object<'py>> {
        if let Some(copy) = self.recall(root)? {
            return Ok(copy);
        }
        let mut context = Context::from_waker(Waker::noop());
        let mut waiting: Vec<Frame<'_, 'py>> = Vec::new();
        let mut running = self.frame(root.clone());
        loop {
            if let Poll::Ready(outcome) = running.as_mut().poll(&mut context) {
                let copy = outcome?;
                let Some(parent) = waiting.pop() else {
                    return Ok(copy);
                };
                places.pop();
                self.answer.set(Some(copy));
                running = parent;
            } else if let Some((member, place)) = self.asked.take() {
                if waiting.len() == MAX_FRAMES {
                    return Err(PyRecursionError::new_err("nested too deeply to copy"));
                }
                places.push(place);
                waiting.push(std::mem::replace(&mut running, self.frame(member)));
            }
        }
    }

    /// The copy of one member of the object in hand.
    pub async fn member(&self, original: Object<'py>, place: Place<'py>) -> PyResult<Object<'py>> {
        if is_scalar(&original) {
            return Ok(original);
        }
        if let Some(copy) = self.recall(&original)? {
            return Ok(copy);
        }
        self.asked.set(Some((original, place)));
        Ok(poll_fn(|_| self.answer.take().map_or(Poll::Pending, Poll::Ready)).await)
    }

    fn frame(&self, original: Object<'py>) -> Frame<'_, 'py> {
        Box::pin(async move {
            let copy = match self.classifier.kind(&original) {
                Kind::Shared => original.clone(),
                Kind::List => self.list(&original).await?,
                Kind::Dict => self.dict(&original).await?,
                Kind::Tuple => self.tuple(original.cast_exact()?).await?,
                Kind::Method => self.method(&original).await?,
                Kind::Model(_) if !has_own_hook(&original)? => self.model(&original).await?,
                Kind::RootModel(_) if !has_own_hook(&original)? => {
                    self.model_fields(&original).await?
                }
                // Boxed, or its large state would be part of every frame.
                _ => Box::pin(reduce::copy_by_hooks(self, &original)).await?,
            };
            if !copy.is(&original) {
                self.remember(&original, &copy)?;
                self.keep_alive(&original)?;
            }
            Ok(copy)
        })
    }

    fn recall(&self, original: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        self.memo.get_item(original.as_ptr() as usize)
    }

    pub fn remember(&self, original: &Object<'py>, copy: &Object<'py>) -> PyResult<()> {
        self.memo.set_item(original.as_ptr() as usize, copy)
    }

    /// The memo is keyed by address, so an original must outlive it. Hooks share this list.
    fn keep_alive(&self, original: &Object<'py>) -> PyResult<()> {
        let py = original.py();
        match self.recall(&self.memo)? {
            Some(kept) => match kept.cast_exact::<PyList>() {
                Ok(list) => list.append(original),
                Err(_) => kept
                    .call_method1(intern!(py, "append"), (original,))
                    .map(drop),
            },
            None => self.remember(&self.memo, PyList::new(py, [original])?.as_any()),
        }
    }

    // Lists and dicts are walked by Python's own iterators, which define what an edit does.
    async fn list(&self, original: &Object<'py>) -> PyResult<Object<'py>> {
        let copy = PyList::empty(original.py());
        self.remember(original, &copy)?;
        for (index, item) in original.try_iter()?.enumerate() {
            copy.append(self.member(item?, Place::Index(index)).await?)?;
        }
        Ok(copy.into_any())
    }

    async fn dict(&self, original: &Object<'py>) -> PyResult<Object<'py>> {
        let py = original.py();
        let copy = PyDict::new(py);
        self.remember(original, &copy)?;
        for entry in original.call_method0(intern!(py, "items"))?.try_iter()? {
            let (key, value): (Object<'py>, Object<'py>) = entry?.extract()?;
            let value = self.member(value, Place::Key(key.clone())).await?;
            copy.set_item(self.member(key, Place::Unnamed).await?, value)?;
        }
        Ok(copy.into_any())
    }

    async fn tuple(&self, original: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        let mut items = Vec::with_capacity(original.len());
        for (index, item) in original.iter().enumerate() {
            items.push(self.member(item, Place::Index(index)).await?);
        }
        // A cycle through this tuple has finished a copy of it already.
        match self.recall(original)? {
            Some(copy) => Ok(copy),
            None => super::tuple_like(original, items),
        }
    }

    async fn method(&self, original: &Object<'py>) -> PyResult<Object<'py>> {
        let py = original.py();
        let function = original.getattr(intern!(py, "__func__"))?;
        let owner = self
            .member(original.getattr(intern!(py, "__self__"))?, Place::Unnamed)
            .await?;
        original.get_type().call1((function, owner))
    }

    async fn model_fields(&self, original: &Object<'py>) -> PyResult<Object<'py>> {
        let py = original.py();
        let copy = raw::blank_like(original)
            .ok_or_else(|| PyTypeError::new_err("an abstract model cannot be copied"))?;
        self.remember(original, &copy)?;
        let fields = self
            .member(raw::instance_dict(original)?, Place::Unnamed)
            .await?;
        raw::set_attribute(&copy, intern!(py, "__dict__"), &fields)?;

        let name = intern!(py, "__pydantic_fields_set__");
        let given = original.getattr(name)?;
        let given = match given.cast_exact() {
            Ok(set) => raw::clone_names(set)?,
            Err(_) => self
                .classifier
                .stock
                .shallow_copy
                .bind(py)
                .call1((given,))?,
        };
        raw::set_attribute(&copy, name, &given)?;
        Ok(copy)
    }

    async fn model(&self, original: &Object<'py>) -> PyResult<Object<'py>> {
        let py = original.py();
        let copy = self.model_fields(original).await?;

        let name = intern!(py, "__pydantic_extra__");
        let extra = self.member(original.getattr(name)?, Place::Unnamed).await?;
        raw::set_attribute(&copy, name, &extra)?;

        let name = intern!(py, "__pydantic_private__");
        let mut private = original
            .getattr_opt(name)?
            .unwrap_or_else(|| py.None().into_bound(py));
        if !private.is_none() {
            let defined = PyDict::new(py);
            for entry in private.call_method0(intern!(py, "items"))?.try_iter()? {
                let (key, value): (Object<'py>, Object<'py>) = entry?.extract()?;
                if !value.is(&self.classifier.stock.undefined) {
                    defined.set_item(key, value)?;
                }
            }
            private = self.member(defined.into_any(), Place::Unnamed).await?;
        }
        raw::set_attribute(&copy, name, &private)?;
        Ok(copy)
    }
}

fn has_own_hook(model: &Object<'_>) -> PyResult<bool> {
    raw::instance_dict(model)?.contains(intern!(model.py(), "__deepcopy__"))
}
