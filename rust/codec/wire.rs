//! The tokens of the encoding.

use pyo3::prelude::*;
use rmp::Marker;
use rmp::decode::{read_array_len, read_bin_len, read_f64, read_int, read_map_len, read_str_len};

use super::malformed;

pub type Hash = [u8; 16];

/// The extension types. A blob stands for a value, and a chunk for some entries of a list or a dict.
pub const BLOB: u8 = 1;
pub const CHUNK: u8 = 2;
const FORM: u8 = 3;

/// The forms that are read and written here. Python numbers the others.
pub const TUPLE: u8 = 0;
pub const SHAPED_MODEL: u8 = 1;
pub const MODEL: u8 = 2;

pub const NIL: u8 = 0xc0;
const FIXEXT_16: u8 = 0xd8;
/// A typed value is an array of two: a one-byte extension with its form, and its payload.
const TYPED: [u8; 3] = [0x92, 0xd4, FORM];

pub enum Token<'a> {
    Nil,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(u32),
    Map(u32),
    Typed(u8),
    Blob(Hash),
    Chunk(Hash),
}

/// It is keyed, so that a name says nothing about encrypted content.
pub fn hash(key: &[u8; 32], data: &[u8]) -> Hash {
    let mut hash = Hash::default();
    hash.copy_from_slice(&blake3::keyed_hash(key, data).as_bytes()[..size_of::<Hash>()]);
    hash
}

pub fn write_reference(out: &mut Vec<u8>, kind: u8, hash: &Hash) {
    out.extend([FIXEXT_16, kind]);
    out.extend(hash);
}

pub fn write_form(out: &mut Vec<u8>, form: u8) {
    out.extend(TYPED);
    out.push(form);
}

pub fn ends_in_reference(entry: &[u8]) -> bool {
    let entry = entry.last_chunk::<{ 2 + size_of::<Hash>() }>();
    matches!(entry, Some([FIXEXT_16, BLOB | CHUNK, ..]))
}

/// Takes the next entry if it is a chunk. In a map that is a key, with nil as its value.
#[inline]
pub fn take_chunk(rest: &mut &[u8], is_map: bool) -> Option<Hash> {
    let (hash, after) = rest
        .strip_prefix(&[FIXEXT_16, CHUNK])?
        .split_first_chunk()?;
    *rest = after.strip_prefix(&[NIL][..usize::from(is_map)])?;
    Some(*hash)
}

#[inline]
pub fn read<'a>(rest: &mut &'a [u8]) -> PyResult<Token<'a>> {
    try_read(rest).ok_or_else(|| malformed("it is not in the saver's encoding"))
}

#[inline]
fn try_read<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    use Marker as M;
    if rest.starts_with(&TYPED) {
        return Some(Token::Typed(rest.split_off(..=TYPED.len())?[TYPED.len()]));
    }
    Some(match Marker::from_u8(*rest.first()?) {
        M::Null => rest.split_off_first().map(|_| Token::Nil)?,
        marker @ (M::True | M::False) => {
            rest.split_off_first()?;
            Token::Bool(marker == M::True)
        }
        M::F64 => Token::Float(read_f64(rest).ok()?),
        M::FixStr(_) | M::Str8 | M::Str16 | M::Str32 => {
            let length = read_str_len(rest).ok()?;
            Token::Text(rest.split_off(..length as usize)?)
        }
        M::Bin8 | M::Bin16 | M::Bin32 => {
            let length = read_bin_len(rest).ok()?;
            Token::Bytes(rest.split_off(..length as usize)?)
        }
        M::FixArray(_) | M::Array16 | M::Array32 => Token::Array(read_array_len(rest).ok()?),
        M::FixMap(_) | M::Map16 | M::Map32 => Token::Map(read_map_len(rest).ok()?),
        M::FixExt16 => match rest.split_off(..2 + size_of::<Hash>())? {
            [_, BLOB, hash @ ..] => Token::Blob(hash.try_into().ok()?),
            [_, CHUNK, hash @ ..] => Token::Chunk(hash.try_into().ok()?),
            _ => return None,
        },
        _ => Token::Int(read_int(rest).ok()?),
    })
}
