//! The first allocations of a call come from memory that the instance starts with. Growing the memory instead would
//! cost the host two system calls, which is more than a small request takes in all.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

const SIZE_BYTES: usize = 256 << 10;

struct Arena {
    bytes: UnsafeCell<[u8; SIZE_BYTES]>,
    used: Cell<usize>,
}

// SAFETY: a plugin has one thread.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena { bytes: UnsafeCell::new([0; SIZE_BYTES]), used: Cell::new(0) };

// SAFETY: each block is aligned, lies past every block still in use, and is never passed to `System`.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let base = self.bytes.get().cast::<u8>();
        let start = (base.addr() + self.used.get()).next_multiple_of(layout.align()) - base.addr();
        match start.checked_add(layout.size()).filter(|end| *end <= SIZE_BYTES) {
            Some(end) => {
                self.used.set(end);
                base.wrapping_add(start)
            }
            // SAFETY: the caller's promises about the layout pass on.
            None => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let start = block.addr().wrapping_sub(self.bytes.get().addr());
        if start >= SIZE_BYTES {
            // SAFETY: a block outside the arena came from `System`.
            unsafe { System.dealloc(block, layout) };
        } else if start + layout.size() == self.used.get() {
            self.used.set(start);
        }
    }
}
