//! Where a long list or dict is cut. The cuts depend on the entries and not on their positions, so an
//! append, an edit or a removal leaves all chunks but its own as they were.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::wire;

/// A container with more entries than this is cut.
pub const MAX_UNCUT: usize = 16;

const MIN_WEIGHT: usize = 256;
/// After the minimum, a chunk goes on for this much on average.
const MEAN_EXTRA_WEIGHT: usize = 384;
const MAX_WEIGHT: usize = 2048;
/// Chunks of references are kept short, because each append stores the uncut end again.
const REFERENCE_WEIGHT: usize = 72;

/// The number of entries in each full chunk, from the start. Any entries after these stay uncut.
pub fn lengths<'a>(entries: impl Iterator<Item = &'a [u8]>) -> Vec<usize> {
    let (mut lengths, mut length, mut total) = (Vec::new(), 0, 0);
    for entry in entries {
        let weight = if wire::ends_in_reference(entry) {
            entry.len().max(REFERENCE_WEIGHT)
        } else {
            entry.len()
        };
        let may_end = length > 0 && total >= MIN_WEIGHT;
        (length, total) = (length + 1, total + weight);
        if may_end && (total >= MAX_WEIGHT || draw(entry) < weight) {
            lengths.push(length);
            (length, total) = (0, 0);
        }
    }
    lengths
}

/// Another hash would only cut elsewhere, so this one need not stay the same between releases.
#[allow(clippy::cast_possible_truncation)]
fn draw(entry: &[u8]) -> usize {
    let mut hasher = FxHasher::default();
    hasher.write(entry);
    hasher.finish() as usize % MEAN_EXTRA_WEIGHT
}
