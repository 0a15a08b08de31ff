//! The shape of a line, and the quick check that lets a reader pass over other runs.

use jiter::{Jiter, Peek};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::render::MAX_DEPTH;
use super::text;

/// Longer numbers are left to pydantic, which has limits of its own.
const MAX_NUMBER_BYTES: usize = 64;
/// Less than this is scanned sooner than the GIL would come back.
const DETACH_FROM_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Int,
    Float,
    Object,
}

pub struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub nullable: bool,
    required: bool,
}

const fn required(name: &'static str, kind: Kind) -> Field {
    Field {
        name,
        kind,
        nullable: false,
        required: true,
    }
}

const fn optional(name: &'static str, kind: Kind) -> Field {
    Field {
        name,
        kind,
        nullable: true,
        required: false,
    }
}

/// The fields of `TraceEvent`, in line order.
pub const FIELDS: [Field; 14] = [
    required("ts", Kind::Text),
    required("run_id", Kind::Text),
    optional("thread_id", Kind::Text),
    Field {
        nullable: false,
        ..optional("attempt", Kind::Int)
    },
    required("graph", Kind::Text),
    required("node", Kind::Text),
    required("phase", Kind::Text),
    required("step", Kind::Int),
    optional("state_delta", Kind::Object),
    optional("duration_ms", Kind::Float),
    optional("tokens", Kind::Int),
    optional("cost_usd", Kind::Float),
    optional("model", Kind::Text),
    optional("error", Kind::Text),
];

/// The lines of `block`, without their LF, CRLF or CR. The last one needs no ending.
pub fn split(mut block: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        if block.is_empty() {
            return None;
        }
        let end = memchr::memchr2(b'\n', b'\r', block).unwrap_or(block.len());
        let (line, rest) = block.split_at(end);
        block = match rest {
            [b'\r', b'\n', next @ ..] | [_, next @ ..] => next,
            [] => rest,
        };
        Some(line)
    })
}

/// A line and its place in a block, from 0.
type Placed<'a> = (usize, &'a [u8]);

/// Counts the lines of `block`, and lists all but those that are surely events of other runs.
#[pyfunction]
#[pyo3(signature = (block, run_id, /))]
pub fn select_lines<'a>(
    py: Python<'_>,
    block: &'a [u8],
    run_id: Option<&Bound<'_, PyString>>,
) -> PyResult<(usize, Vec<Placed<'a>>)> {
    let run_id = run_id.map(text::utf8).transpose()?;
    let select = || {
        let mut count = 0;
        let selected = split(block)
            .inspect(|_| count += 1)
            .enumerate()
            .filter(|(_, line)| match &run_id {
                Some(run_id) => check_other_run(line, run_id).is_none(),
                None => true,
            })
            .collect();
        (count, selected)
    };
    if run_id.is_some() && block.len() >= DETACH_FROM_BYTES {
        Ok(py.detach(select))
    } else {
        Ok(select())
    }
}

/// `Some` only for a line that pydantic would accept and that is not of `run_id`.
///
/// `None` passes no judgement: a number in a string, say, is valid and is not recognised here.
fn check_other_run(line: &[u8], run_id: &str) -> Option<()> {
    let mut json = Jiter::new(line).with_allow_inf_nan();
    let mut seen = [false; FIELDS.len()];
    let mut key = json.next_object().ok()?;
    while let Some(name) = key {
        let place = FIELDS.iter().position(|field| field.name == name);
        let peek = json.peek().ok()?;
        match place {
            None => check_value(&mut json, peek, MAX_DEPTH)?,
            Some(place) if std::mem::replace(&mut seen[place], true) => return None,
            Some(place) if FIELDS[place].name == "run_id" => {
                (json.next_str().ok()? != run_id).then_some(())?;
            }
            Some(place) => check_field(&mut json, peek, &FIELDS[place])?,
        }
        key = json.next_key().ok()?;
    }
    json.finish().ok()?;
    let mut fields = FIELDS.iter().zip(seen);
    fields
        .all(|(field, seen)| seen || !field.required)
        .then_some(())
}

fn check_field(json: &mut Jiter<'_>, peek: Peek, field: &Field) -> Option<()> {
    let fits = match (field.kind, peek) {
        (_, Peek::Null) => field.nullable,
        (Kind::Text, Peek::String) | (Kind::Object, Peek::Object) => true,
        (Kind::Int, _) => return json.known_int(peek).ok().map(drop),
        (Kind::Float, _) => peek.is_num(),
        _ => false,
    };
    fits.then(|| check_value(json, peek, MAX_DEPTH))?
}

/// Unlike `Jiter::known_skip`, this checks the UTF-8 and stays clear of pydantic's depth limit.
fn check_value(json: &mut Jiter<'_>, peek: Peek, levels: usize) -> Option<()> {
    match peek {
        Peek::String => json.known_str().ok().map(drop),
        Peek::Array => {
            let below = levels.checked_sub(1)?;
            let mut next = json.known_array().ok()?;
            while let Some(item) = next {
                check_value(json, item, below)?;
                next = json.array_step().ok()?;
            }
            Some(())
        }
        Peek::Object => {
            let below = levels.checked_sub(1)?;
            let mut more = json.known_object().ok()?.is_some();
            while more {
                let value = json.peek().ok()?;
                check_value(json, value, below)?;
                more = json.next_key().ok()?.is_some();
            }
            Some(())
        }
        _ => {
            let start = json.current_index();
            json.known_skip(peek).ok()?;
            (json.current_index() - start <= MAX_NUMBER_BYTES).then_some(())
        }
    }
}
