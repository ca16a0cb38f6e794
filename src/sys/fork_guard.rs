//! In unit tests, a forked child that allocates dies, so that any test of the sandbox also tests that rule.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicBool, Ordering},
};

/// Set in the child by `fork`.
pub(super) static IS_FORKED: AtomicBool = AtomicBool::new(false);

struct ForkGuard;

#[global_allocator]
static ALLOCATOR: ForkGuard = ForkGuard;

fn die_if_forked() {
    if IS_FORKED.load(Ordering::Relaxed) {
        super::process::exit(99);
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for ForkGuard {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        die_if_forked();
        // SAFETY: the caller upholds `alloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        die_if_forked();
        // SAFETY: the caller upholds `dealloc`'s contract.
        unsafe { System.dealloc(block, layout) }
    }
}
