//! From objects to a row and its blobs.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple};
use rmp::encode as pack;

use super::memo::{BlobMemo, Known, RowMemo};
use super::weight::Weight;
use super::{Hash, MAX_DEPTH, MAX_SHAPE_DEPTH, Object, chunks, wire};

/// A part of this size gets a blob of its own.
const MIN_BLOB: usize = 128;
/// The parts of a model seldom change one by one, so a message is mostly a single blob.
const MIN_BLOB_IN_MODEL: usize = 2048;
const CHECKSUM_SIZE: usize = 6;
/// Both databases take about a gigabyte in one statement.
const MAX_PIECE: usize = 256 << 20;

#[pyfunction]
#[pyo3(signature = (head, body, /, key, forms, blobs, memo, path))]
pub fn encode_row<'py>(
    head: &Object<'py>,
    body: &Object<'py>,
    key: &[u8],
    forms: &Object<'py>,
    blobs: &Bound<'py, PyDict>,
    memo: Option<&Bound<'py, BlobMemo>>,
    path: &Bound<'py, PyList>,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut encoder = Encoder {
        out: Vec::with_capacity(1024),
        key: key.try_into()?,
        forms,
        blobs,
        memo: RowMemo::new(memo),
        path,
        shapes: Vec::new(),
        makes_blobs: false,
        is_in_model: false,
        depth: 0,
        deepest: 0,
        weight: Weight::limited(),
    };
    encoder.header(Container::Array, 2)?;
    encoder.value(head)?;
    encoder.makes_blobs = true;
    encoder.value(body)?;
    let checksum = wire::hash(&encoder.key, &encoder.out);
    encoder.out.extend(&checksum[..CHECKSUM_SIZE]);
    piece(head.py(), &encoder.out)
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    Array,
    Map,
}

/// The blob with a model's class and the names of its fields, and those names.
type Shape<'py> = (Hash, Bound<'py, PyTuple>);

struct Encoder<'a, 'py> {
    out: Vec<u8>,
    key: [u8; 32],
    forms: &'a Object<'py>,
    blobs: &'a Bound<'py, PyDict>,
    memo: RowMemo<'a>,
    path: &'a Bound<'py, PyList>,
    shapes: Vec<(Object<'py>, Option<Shape<'py>>)>,
    makes_blobs: bool,
    is_in_model: bool,
    depth: usize,
    /// The greatest depth within the member that is being written.
    deepest: usize,
    weight: Weight,
}

impl<'py> Encoder<'_, 'py> {
    /// Writes a part of something, in place or as a reference.
    fn member(&mut self, object: &Object<'py>) -> PyResult<()> {
        if !self.makes_blobs {
            return self.value(object).map(drop);
        }
        if let Some(known) = self.memo.get(object) {
            wire::write_reference(&mut self.out, wire::BLOB, &known.hash);
            self.weight.add(object.py(), known.weight)?;
            return self.reach(self.depth + known.height);
        }
        let (start, outer, before) = (self.out.len(), self.deepest, self.weight.total());
        let mark = self.memo.mark();
        self.deepest = self.depth;
        let is_model = self.value(object)?;
        let least = if self.is_in_model && !is_model {
            MIN_BLOB_IN_MODEL
        } else {
            MIN_BLOB
        };
        if self.out.len() - start >= least {
            let (hash, height) = (self.cut(start)?, self.deepest - self.depth);
            wire::write_reference(&mut self.out, wire::BLOB, &hash);
            let weight = self.weight.total() - before;
            let known = Known {
                hash,
                height,
                weight,
            };
            self.memo.insert(object, known, mark);
        }
        self.deepest = self.deepest.max(outer);
        Ok(())
    }

    /// Moves what was written since `start` into a blob.
    #[inline(never)]
    fn cut(&mut self, start: usize) -> PyResult<Hash> {
        let (py, blob) = (self.blobs.py(), &self.out[start..]);
        let hash = wire::hash(&self.key, blob);
        self.blobs
            .set_item(PyBytes::new(py, &hash), piece(py, blob)?)?;
        self.out.truncate(start);
        Ok(hash)
    }

    fn reach(&mut self, depth: usize) -> PyResult<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(())
    }

    /// Tells whether it was a model.
    fn value(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let is_scalar = self.scalar(object)?;
        self.weight.add(object.py(), 1)?;
        if is_scalar {
            return Ok(false);
        }
        self.depth += 1;
        self.reach(self.depth)?;
        let mut is_model = false;
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.dict(dict)?;
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            let items = list.to_tuple();
            self.memo.note(list, &items);
            self.items(&items)?;
        } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            wire::write_form(&mut self.out, wire::TUPLE);
            self.items(tuple)?;
        } else {
            is_model = self.makes_blobs && self.model(object)?;
            if !is_model {
                self.typed(object)?;
            }
        }
        self.depth -= 1;
        Ok(is_model)
    }

    /// False for anything else, and so for a big integer and for text that is not valid Unicode.
    #[inline(never)]
    fn scalar(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let out = &mut self.out;
        if let Ok(text) = object.cast_exact::<PyString>() {
            let Ok(text) = text.to_str() else {
                return Ok(false);
            };
            check_size(text.len())?;
            self.weight.add_bytes(text.len());
            written(pack::write_str(out, text));
        } else if object.is_exact_instance_of::<PyInt>() {
            let Ok(number) = object.extract() else {
                return Ok(false);
            };
            written(pack::write_sint(out, number));
        } else if object.is_none() {
            out.push(wire::NIL);
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            written(pack::write_bool(out, flag.is_true()));
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            written(pack::write_f64(out, number.value()));
        } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
            check_size(bytes.as_bytes().len())?;
            self.weight.add_bytes(bytes.as_bytes().len());
            written(pack::write_bin(out, bytes.as_bytes()));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn header(&mut self, container: Container, length: usize) -> PyResult<()> {
        let length = u32::try_from(length)?;
        match container {
            Container::Array => written(pack::write_array_len(&mut self.out, length)),
            Container::Map => written(pack::write_map_len(&mut self.out, length)),
        }
        Ok(())
    }

    /// Notes the way to a value that was refused, from the inside out.
    #[cold]
    fn within(&self, step: impl IntoPyObject<'py>, error: PyErr) -> PyErr {
        self.path.append(step).err().unwrap_or(error)
    }

    #[inline(never)]
    fn items(&mut self, items: &Bound<'py, PyTuple>) -> PyResult<()> {
        let start = self.out.len();
        self.header(Container::Array, items.len())?;
        let mut bounds = self.bounds_for(items.len());
        for (index, item) in items.iter().enumerate() {
            self.member(&item)
                .map_err(|error| self.within(index, error))?;
            self.note_bound(&mut bounds);
        }
        self.chunk(Container::Array, start, bounds)
    }

    #[inline(never)]
    fn dict(&mut self, dict: &Bound<'py, PyDict>) -> PyResult<()> {
        if dict.is_empty() {
            self.memo.note(dict, dict);
            return self.header(Container::Map, 0);
        }
        // Python code may run, and edit the original.
        let (start, entries) = (self.out.len(), dict.copy()?);
        self.memo.note(dict, &entries);
        self.header(Container::Map, entries.len())?;
        let mut bounds = self.bounds_for(entries.len());
        for (key, value) in entries {
            self.value(&key)
                .and_then(|_| self.member(&value))
                .map_err(|error| self.within(key, error))?;
            self.note_bound(&mut bounds);
        }
        self.chunk(Container::Map, start, bounds)
    }

    /// Where each entry starts and the last one ends, or nothing if the container is not to be cut.
    fn bounds_for(&self, length: usize) -> Vec<usize> {
        if self.makes_blobs && length > chunks::MAX_UNCUT {
            vec![self.out.len()]
        } else {
            Vec::new()
        }
    }

    fn note_bound(&self, bounds: &mut Vec<usize>) {
        if !bounds.is_empty() {
            bounds.push(self.out.len());
        }
    }

    /// Rewrites the container at `start` as a tree of chunks. The uncut end of each level stays in it.
    #[inline(never)]
    fn chunk(&mut self, container: Container, start: usize, bounds: Vec<usize>) -> PyResult<()> {
        if bounds.is_empty() {
            return Ok(());
        }
        let mut bounds: Vec<_> = bounds.iter().map(|bound| bound - start).collect();
        let mut level = self.out.split_off(start);
        let (mut ends, mut count) = (Vec::new(), 0);
        while bounds.len() > 1 {
            let lengths = chunks::lengths(bounds.windows(2).map(|pair| &level[pair[0]..pair[1]]));
            let (mut above, mut above_bounds, mut first) = (Vec::new(), vec![0], 0);
            for length in lengths {
                self.header(container, length)?;
                self.out
                    .extend(&level[bounds[first]..bounds[first + length]]);
                wire::write_reference(&mut above, wire::CHUNK, &self.cut(start)?);
                above.extend((container == Container::Map).then_some(wire::NIL));
                above_bounds.push(above.len());
                first += length;
            }
            count += bounds.len() - 1 - first;
            ends.push(level.split_off(bounds[first]));
            (level, bounds) = (above, above_bounds);
        }
        self.header(container, count)?;
        self.out.extend(ends.iter().rev().flatten());
        Ok(())
    }

    #[inline(never)]
    fn typed(&mut self, object: &Object<'py>) -> PyResult<()> {
        let (form, parts): (u8, Bound<'py, PyTuple>) = self
            .forms
            .call_method1(intern!(object.py(), "reduce"), (object,))?
            .extract()?;
        self.memo.note_opaque();
        wire::write_form(&mut self.out, form);
        self.header(Container::Array, parts.len())?;
        parts.iter().try_for_each(|part| self.member(&part))
    }

    /// Writes a model that holds exactly its class's fields, without their names. False for any other.
    #[inline(never)]
    fn model(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let Some((shape, names)) = self.shape_of(object)? else {
            return Ok(false);
        };
        let Some((given, parts)) = model_parts(object, &names, &mut self.memo) else {
            return Ok(false);
        };
        wire::write_form(&mut self.out, wire::SHAPED_MODEL);
        self.header(Container::Array, 2 + parts.len())?;
        wire::write_reference(&mut self.out, wire::BLOB, &shape);
        written(pack::write_uint(&mut self.out, given));
        let was_in_model = std::mem::replace(&mut self.is_in_model, true);
        for (index, part) in parts.iter().enumerate() {
            self.member(part)
                .map_err(|error| match names.as_slice().get(index) {
                    Some(name) => self.within(name, error),
                    None => error,
                })?;
        }
        self.is_in_model = was_in_model;
        Ok(true)
    }

    #[inline(never)]
    fn shape_of(&mut self, object: &Object<'py>) -> PyResult<Option<Shape<'py>>> {
        let class = object.get_type().into_any();
        if let Some((_, shape)) = self.shapes.iter().find(|(known, _)| known.is(&class)) {
            return Ok(shape.clone());
        }
        let described = self
            .forms
            .call_method1(intern!(object.py(), "shape"), (&class,))?;
        let mut shape = None;
        if let Some((_, names)) =
            described.extract::<Option<(Object<'py>, Bound<'py, PyTuple>)>>()?
        {
            // It stands alone, and counts for no depth and no weight.
            let (start, depths) = (self.out.len(), (self.depth, self.deepest));
            (self.depth, self.makes_blobs) = (MAX_DEPTH - MAX_SHAPE_DEPTH, false);
            let weight = std::mem::replace(&mut self.weight, Weight::limited());
            self.value(&described)?;
            self.weight = weight;
            ((self.depth, self.deepest), self.makes_blobs) = (depths, true);
            shape = Some((self.cut(start)?, names));
        }
        self.shapes.push((class, shape.clone()));
        Ok(shape)
    }
}

/// A bit for each field that was set, and the fields' values with the extra and the private ones.
#[inline(never)]
fn model_parts<'py>(
    model: &Object<'py>,
    names: &Bound<'py, PyTuple>,
    memo: &mut RowMemo<'_>,
) -> Option<(u64, Vec<Object<'py>>)> {
    let py = model.py();
    let fields = model.getattr(intern!(py, "__dict__")).ok()?;
    let fields = fields.cast_exact::<PyDict>().ok()?;
    let set = model.getattr(intern!(py, "__pydantic_fields_set__")).ok()?;
    let set = set.cast_exact::<PySet>().ok()?;
    for holder in [model, fields, set] {
        memo.note(holder, holder);
    }
    let (mut given, mut parts) = (0_u64, Vec::with_capacity(names.len() + 2));
    for (index, name) in (0..).zip(names) {
        parts.push(fields.get_item(&name).ok()??);
        given |= u64::from(set.contains(&name).ok()?).checked_shl(index)?;
    }
    parts.push(model.getattr(intern!(py, "__pydantic_extra__")).ok()?);
    parts.push(model.getattr(intern!(py, "__pydantic_private__")).ok()?);
    let is_regular = fields.len() == names.len() && set.len() == given.count_ones() as usize;
    is_regular.then_some((given, parts))
}

fn piece<'py>(py: Python<'py>, data: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    check_size(data.len())?;
    Ok(PyBytes::new(py, data))
}

fn check_size(size: usize) -> PyResult<()> {
    if size > MAX_PIECE {
        let limit = MAX_PIECE >> 20;
        return Err(PyValueError::new_err(format!("it is over {limit} MiB")));
    }
    Ok(())
}

#[cold]
fn too_deep() -> PyErr {
    PyValueError::new_err(format!(
        "it contains itself, or is nested more than {MAX_DEPTH} levels deep"
    ))
}

/// Writing to a `Vec` cannot fail.
fn written<T, E>(_: Result<T, E>) {}
