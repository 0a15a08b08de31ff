//! The id and the time of a new checkpoint. In Python the two take longer than a small step.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;

/// A UUID counts time in tenths of a microsecond since 15 October 1582.
const TICKS_BEFORE_1970: u64 = 122_192_928_000_000_000;

static LAST_TICK: AtomicU64 = AtomicU64::new(0);

fn since_1970() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

/// The time in a version 6 UUID.
fn tick_of(id: &str) -> Option<u64> {
    let digits = [id.get(..8)?, id.get(9..13)?, id.get(15..18)?].concat();
    (id.get(14..15)? == "6").then(|| u64::from_str_radix(&digits, 16).ok())?
}

#[pyfunction]
#[pyo3(signature = (after, /))]
pub fn new_checkpoint_id(after: Option<&str>) -> String {
    let now = u64::try_from(since_1970().as_nanos() / 100).unwrap_or(0) + TICKS_BEFORE_1970;
    let later = |last: u64| now.max(last + 1);
    let last = LAST_TICK.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| {
        Some(later(last))
    });
    let floor = after.and_then(tick_of).map_or(0, |tick| tick + 1);
    let tick = later(last.unwrap_or(0)).max(floor);
    // A forked process has the same keys as its parent.
    let noise = RandomState::new().hash_one((tick, std::process::id()));
    format!(
        "{:08x}-{:04x}-6{:03x}-{:04x}-{:012x}",
        tick >> 28 & 0xffff_ffff,
        tick >> 12 & 0xffff,
        tick & 0xfff,
        noise >> 50 | 0x8000,
        noise & 0xffff_ffff_ffff,
    )
}

#[pyfunction]
pub fn timestamp() -> String {
    let text = humantime::format_rfc3339_micros(UNIX_EPOCH + since_1970()).to_string();
    format!("{}+00:00", text.trim_end_matches('Z'))
}
