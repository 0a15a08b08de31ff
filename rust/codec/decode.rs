//! From a row and its blobs to objects. The bytes may be anything.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyList, PySet, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTypeInfo, intern};

use super::memo::{BlobMemo, Known, RowMemo};
use super::weight::Weight;
use super::wire::{self, Token};
use super::{Hash, MAX_DEPTH, MAX_SHAPE_DEPTH, Object, malformed};
use crate::copy::raw;

/// Each level of chunks at least halves the entries.
const MAX_CHUNK_LEVELS: usize = 40;

#[pyfunction]
#[pyo3(signature = (row, /, forms, blobs, memo))]
pub fn decode_row<'py>(
    row: &[u8],
    forms: &Object<'py>,
    blobs: Option<&Bound<'py, PyDict>>,
    memo: Option<&Bound<'py, BlobMemo>>,
) -> PyResult<(Object<'py>, Option<Object<'py>>)> {
    let mut decoder = Decoder {
        py: forms.py(),
        forms,
        blobs,
        memo: RowMemo::new(memo),
        shapes: Vec::new(),
        depth: 0,
        deepest: 0,
        weight: Weight::unlimited(),
    };
    let mut rest = row;
    let Token::Array(2) = wire::read(&mut rest)? else {
        return Err(malformed("it is no row"));
    };
    let head = decoder.value(&mut rest)?;
    let body = blobs.map(|_| decoder.value(&mut rest)).transpose()?;
    Ok((head, body))
}

/// A model's stored class and field names, and the class if it still has exactly those fields.
#[derive(Clone)]
struct Shape<'py> {
    name: Object<'py>,
    fields: Bound<'py, PyTuple>,
    class: Option<Object<'py>>,
    /// Has the fields as its keys. Copying it is quicker than growing a dict.
    blank: Bound<'py, PyDict>,
}

struct Decoder<'a, 'py> {
    py: Python<'py>,
    forms: &'a Object<'py>,
    blobs: Option<&'a Bound<'py, PyDict>>,
    memo: RowMemo<'a>,
    shapes: Vec<(Hash, Shape<'py>)>,
    depth: usize,
    deepest: usize,
    weight: Weight,
}

/// Reads the entries of a container, through its chunks.
struct Entries<'r, 'a, 'py> {
    rest: &'r mut &'a [u8],
    left: u32,
    is_map: bool,
    /// The open chunks, each with the offset and the number of its unread entries.
    open: Vec<(Bound<'py, PyBytes>, usize, u32)>,
}

impl<'py> Decoder<'_, 'py> {
    fn value(&mut self, rest: &mut &[u8]) -> PyResult<Object<'py>> {
        match wire::read(rest)? {
            Token::Blob(hash) => self.referred(&hash),
            token => self.inline(&token, rest),
        }
    }

    #[inline(never)]
    fn referred(&mut self, hash: &Hash) -> PyResult<Object<'py>> {
        let blob = self.blob(hash)?;
        let (mut rest, outer, before) = (blob.as_bytes(), self.deepest, self.weight.total());
        let mark = self.memo.mark();
        self.deepest = self.depth;
        let object = self.inline(&wire::read(&mut rest)?, &mut rest)?;
        let known = Known {
            hash: *hash,
            height: self.deepest - self.depth,
            weight: self.weight.total() - before,
        };
        self.memo.insert(&object, known, mark);
        self.deepest = self.deepest.max(outer);
        Ok(object)
    }

    #[inline(never)]
    fn blob(&self, hash: &Hash) -> PyResult<Bound<'py, PyBytes>> {
        let name = PyBytes::new(self.py, hash);
        match self.blobs.map(|blobs| blobs.get_item(name)).transpose()? {
            Some(Some(blob)) => Ok(blob.cast_into()?),
            _ => Err(malformed("a part of it is missing")),
        }
    }

    fn inline(&mut self, token: &Token<'_>, rest: &mut &[u8]) -> PyResult<Object<'py>> {
        if let Token::Text(data) | Token::Bytes(data) = token {
            self.weight.add_bytes(data.len());
        }
        self.weight.add(self.py, 1)?;
        if !matches!(token, Token::Array(_) | Token::Map(_) | Token::Typed(_)) {
            return scalar(self.py, token);
        }
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        if self.depth > MAX_DEPTH {
            return Err(malformed("it is nested too deeply"));
        }
        let object = match *token {
            Token::Array(length) => self.list(length, rest).map(Bound::into_any),
            Token::Map(length) => self.dict(length, rest),
            Token::Typed(wire::SHAPED_MODEL) => self.model(rest),
            Token::Typed(form) => self.typed(form, rest),
            _ => unreachable!("a scalar"),
        };
        self.depth -= 1;
        object
    }

    #[inline(never)]
    fn list(&mut self, length: u32, rest: &mut &[u8]) -> PyResult<Bound<'py, PyList>> {
        let list = PyList::empty(self.py);
        if length > 0 {
            let mut entries = Entries::new(rest, length, false);
            while entries.advance(self)? {
                list.append(entries.read(self)?)?;
            }
        }
        self.memo.note(&list, &list);
        Ok(list)
    }

    #[inline(never)]
    fn dict(&mut self, length: u32, rest: &mut &[u8]) -> PyResult<Object<'py>> {
        let (dict, mut entries) = (PyDict::new(self.py), Entries::new(rest, length, true));
        while entries.advance(self)? {
            dict.set_item(entries.read(self)?, entries.read(self)?)?;
        }
        self.memo.note(&dict, &dict);
        Ok(dict.into_any())
    }

    #[inline(never)]
    fn typed(&mut self, form: u8, rest: &mut &[u8]) -> PyResult<Object<'py>> {
        let Token::Array(length) = wire::read(rest)? else {
            return Err(malformed("a typed value has no parts"));
        };
        let parts = self.list(length, rest)?;
        if form == wire::TUPLE {
            return Ok(parts.to_tuple().into_any());
        }
        self.build(form, parts.as_any())
    }

    #[inline(never)]
    fn build(&mut self, form: u8, parts: &Object<'py>) -> PyResult<Object<'py>> {
        self.memo.note_opaque();
        self.forms
            .call_method1(intern!(self.py, "build"), (form, parts))
    }

    #[inline(never)]
    fn model(&mut self, rest: &mut &[u8]) -> PyResult<Object<'py>> {
        let (shape, given) = self.model_start(rest)?;
        let fields = shape.blank.copy()?;
        for name in shape.fields.as_slice() {
            fields.set_item(name, self.value(rest)?)?;
        }
        let others = [self.value(rest)?, self.value(rest)?];
        self.assemble(shape, &fields, given, others)
    }

    #[inline(never)]
    fn model_start(&mut self, rest: &mut &[u8]) -> PyResult<(Shape<'py>, i128)> {
        let tokens = (wire::read(rest)?, wire::read(rest)?, wire::read(rest)?);
        let (Token::Array(length), Token::Blob(hash), Token::Int(given)) = tokens else {
            return Err(malformed("a model has no shape"));
        };
        let shape = match self.shapes.iter().find(|(known, _)| *known == hash) {
            Some((_, shape)) => shape.clone(),
            None => self.new_shape(hash)?,
        };
        if length as usize != shape.fields.len() + 4 {
            return Err(malformed("a model does not fit its shape"));
        }
        Ok((shape, given))
    }

    #[inline(never)]
    fn new_shape(&mut self, hash: Hash) -> PyResult<Shape<'py>> {
        // With no blobs it can hold no model, and so no further shape.
        let mut alone = Decoder {
            blobs: None,
            memo: RowMemo::default(),
            shapes: Vec::new(),
            depth: MAX_DEPTH - MAX_SHAPE_DEPTH,
            weight: Weight::unlimited(),
            ..*self
        };
        let described = alone.value(&mut self.blob(&hash)?.as_bytes())?;
        let (name, fields, class): (_, Bound<'py, PyTuple>, _) = self
            .forms
            .call_method1(intern!(self.py, "layout"), (described,))?
            .extract()?;
        let blank = PyDict::new(self.py);
        for field in &fields {
            blank.set_item(field, self.py.None())?;
        }
        let shape = Shape {
            name,
            fields,
            class,
            blank,
        };
        self.shapes.push((hash, shape.clone()));
        Ok(shape)
    }

    #[inline(never)]
    fn assemble(
        &mut self,
        shape: Shape<'py>,
        fields: &Bound<'py, PyDict>,
        given: i128,
        [extra, private]: [Object<'py>; 2],
    ) -> PyResult<Object<'py>> {
        static NEW: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = self.py;
        let set = PySet::empty(py)?;
        for (index, name) in (0..u64::BITS).zip(shape.fields.as_slice()) {
            if given >> index & 1 == 1 {
                set.add(name)?;
            }
        }
        raw::untrack_names(&set);
        let Some(class) = shape.class else {
            let parts = (shape.name, fields, set, extra, private);
            return self.build(wire::MODEL, &parts.into_bound_py_any(py)?);
        };
        // This refuses a class with a native base, and so any with a native attribute setter.
        let model = NEW
            .get_or_try_init(py, || {
                PyAny::type_object(py).getattr("__new__").map(Bound::unbind)
            })?
            .bind(py)
            .call1((class,))?;
        raw::set_attribute(&model, intern!(py, "__dict__"), fields)?;
        raw::set_attribute(&model, intern!(py, "__pydantic_fields_set__"), &set)?;
        raw::set_attribute(&model, intern!(py, "__pydantic_extra__"), &extra)?;
        raw::set_attribute(&model, intern!(py, "__pydantic_private__"), &private)?;
        for holder in [&model, fields, &set] {
            self.memo.note(holder, holder);
        }
        Ok(model)
    }
}

impl<'r, 'a, 'py> Entries<'r, 'a, 'py> {
    fn new(rest: &'r mut &'a [u8], left: u32, is_map: bool) -> Self {
        Self {
            rest,
            left,
            is_map,
            open: Vec::new(),
        }
    }

    /// Calls `read` at the current place, which moves on by what that has taken.
    #[inline]
    fn at_place<T>(&mut self, read: impl FnOnce(&mut &[u8]) -> T) -> T {
        let Some((chunk, offset, _)) = self.open.last_mut() else {
            return read(self.rest);
        };
        let mut rest = &chunk.as_bytes()[*offset..];
        let result = read(&mut rest);
        *offset = chunk.as_bytes().len() - rest.len();
        result
    }

    #[inline]
    fn read(&mut self, decoder: &mut Decoder<'_, 'py>) -> PyResult<Object<'py>> {
        self.at_place(|rest| decoder.value(rest))
    }

    /// Goes to the next entry, if there is one.
    #[inline(never)]
    fn advance(&mut self, decoder: &Decoder<'_, 'py>) -> PyResult<bool> {
        loop {
            let left = self
                .open
                .last_mut()
                .map_or(&mut self.left, |open| &mut open.2);
            if *left == 0 {
                if self.open.pop().is_none() {
                    return Ok(false);
                }
                continue;
            }
            *left -= 1;
            let is_map = self.is_map;
            let Some(hash) = self.at_place(|rest| wire::take_chunk(rest, is_map)) else {
                return Ok(true);
            };
            let chunk = decoder.blob(&hash)?;
            let mut rest = chunk.as_bytes();
            let length = match (wire::read(&mut rest)?, is_map) {
                (Token::Array(length), false) | (Token::Map(length), true)
                    if self.open.len() < MAX_CHUNK_LEVELS =>
                {
                    length
                }
                _ => return Err(malformed("a chunk does not fit its container")),
            };
            let offset = chunk.as_bytes().len() - rest.len();
            self.open.push((chunk, offset, length));
        }
    }
}

#[inline(never)]
fn scalar<'py>(py: Python<'py>, token: &Token<'_>) -> PyResult<Object<'py>> {
    Ok(match *token {
        Token::Nil => py.None().into_bound(py),
        Token::Bool(flag) => PyBool::new(py, flag).to_owned().into_any(),
        Token::Int(number) => i64::try_from(number)?.into_bound_py_any(py)?,
        Token::Float(number) => PyFloat::new(py, number).into_any(),
        Token::Text(text) => PyString::from_bytes(py, text)?.into_any(),
        Token::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
        _ => return Err(malformed("a reference is out of place")),
    })
}
