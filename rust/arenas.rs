//! Maps the memory for a large copy a whole arena at a time.
//!
//! `CPython` gets its small objects from arenas of a mebibyte, and gives back those that fall empty.
//! So a large copy lands on fresh pages, and a fault for each is a quarter of its time. Having Linux
//! map an arena in one call halves that.

use std::ffi::c_void;
use std::sync::OnceLock;

use pyo3::ffi::{self, PyObjectArenaAllocator};
use pyo3::prelude::*;

type Allocate = extern "C" fn(*mut c_void, usize) -> *mut c_void;

/// The interpreter's own, or whatever the program had put in its place.
static ALLOCATE: OnceLock<Allocate> = OnceLock::new();

/// While it lives, each new arena is mapped at once. No Python code may run meanwhile, since that
/// could set another allocator.
pub struct Prefault<'py> {
    previous: PyObjectArenaAllocator,
    gil: Python<'py>,
}

impl<'py> Prefault<'py> {
    #[cold]
    pub fn new(gil: Python<'py>) -> Option<Self> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let mut previous = PyObjectArenaAllocator {
            ctx: std::ptr::null_mut(),
            alloc: None,
            free: None,
        };
        // SAFETY: the call only fills in the struct.
        unsafe { ffi::PyObject_GetArenaAllocator(&raw mut previous) };
        let current = previous.alloc?;
        if !std::ptr::fn_addr_eq(*ALLOCATE.get_or_init(|| current), current) {
            return None;
        }
        let alloc = Some(allocate_mapped as Allocate);
        set_allocator(gil, PyObjectArenaAllocator { alloc, ..previous });
        Some(Self { previous, gil })
    }
}

impl Drop for Prefault<'_> {
    fn drop(&mut self) {
        set_allocator(self.gil, self.previous);
    }
}

fn set_allocator(_: Python<'_>, mut allocator: PyObjectArenaAllocator) {
    // SAFETY: the call copies the struct. Both allocators that are set here get their arenas from
    // `ALLOCATE`, and have the same context and `free`, so either can free those of the other.
    unsafe { ffi::PyObject_SetArenaAllocator(&raw mut allocator) }
}

extern "C" fn allocate_mapped(context: *mut c_void, size: usize) -> *mut c_void {
    let Some(allocate) = ALLOCATE.get() else {
        return std::ptr::null_mut();
    };
    let arena = allocate(context, size);
    #[cfg(target_os = "linux")]
    if !arena.is_null() {
        use rustix::mm::{Advice, madvise};
        // SAFETY: the range is the arena's, and this advice changes no byte of it. Where it fails, as
        // before Linux 5.14, the pages are mapped one by one as usual.
        let _ = unsafe { madvise(arena, size, Advice::LinuxPopulateWrite) };
    }
    arena
}
