//! A thread's copy of its own registers and stack, which another thread unwinds.
//!
//! An allocator calls this, so it never waits, and takes its memory straight from the system's. The caller
//! may have little stack left, so the work happens on a spare one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::own_timers::has_given_up;
use super::timers::{arch, sys};
use super::{Registers, STACK_BYTES};

/// The program's signal handlers may run there too.
const SPARE_BYTES: usize = 256 << 10;
const MAX_BYTES: usize = 256 << 10;

/// The copy of the stack follows it in the same allocation.
#[repr(C)]
struct Node<T> {
    older: *mut Node<T>,
    layout: Layout,
    stack_bytes: usize,
    registers: Registers,
    note: T,
}

/// Copies that any thread may add, each with a `T`.
pub struct StackCopies<T> {
    newest: AtomicPtr<Node<T>>,
    bytes: AtomicUsize,
}

struct SpareStack {
    is_taken: AtomicBool,
    /// 0 until it is first needed.
    top: AtomicUsize,
}

static SPARES: [SpareStack; 256] =
    [const { SpareStack { is_taken: AtomicBool::new(false), top: AtomicUsize::new(0) } }; _];

type Work<'a> = &'a mut dyn FnMut(&Registers);

/// Calls `run(work, registers)` on the stack with this `top`. The registers are those that its caller has
/// after the call, as far as unwinding needs them.
#[unsafe(naked)]
unsafe extern "C" fn switch_stacks(
    work: &mut Work<'_>,
    top: usize,
    run: extern "C" fn(&mut Work<'_>, &Registers),
) {
    arch::switch_stacks!();
}

/// Runs `work` on a spare stack, with this function's registers. Returns false if there is none.
#[inline(never)]
pub fn on_spare_stack(mut work: Work<'_>) -> bool {
    extern "C" fn run(work: &mut Work<'_>, registers: &Registers) {
        work(registers);
    }
    for spare in &SPARES {
        if spare.is_taken.swap(true, Acquire) {
            continue;
        }
        if spare.top.load(Relaxed) == 0
            && let Some(start) = sys::map_stack(SPARE_BYTES)
        {
            spare.top.store(start + SPARE_BYTES, Relaxed);
        }
        let top = spare.top.load(Relaxed);
        if top != 0 {
            // SAFETY: the stack is aligned, stays mapped, and is this thread's while it is taken.
            unsafe { switch_stacks(&mut work, top, run) };
        }
        spare.is_taken.store(false, Release);
        return top != 0;
    }
    false
}

/// How much of the stack from `start` on is worth copying. A thread's own stack ends below its control
/// block, and the main thread's below the random bytes from the kernel. Any other's end is not known.
fn bytes_above(start: usize) -> usize {
    // SAFETY: neither has preconditions.
    let tops =
        unsafe { [libc::pthread_self() as usize, libc::getauxval(libc::AT_RANDOM) as usize] };
    let near = tops.map(|top| top.wrapping_sub(start)).into_iter().filter(|it| *it <= MAX_BYTES);
    near.min().unwrap_or(STACK_BYTES)
}

impl<T: Send> StackCopies<T> {
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), bytes: AtomicUsize::new(0) }
    }

    /// About how much memory its copies take.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Adds a copy of the stack that `registers` are about, and returns its bytes, unless there is no memory.
    pub fn push(&self, note: T, registers: Registers) -> Option<usize> {
        let start = registers[arch::STACK_POINTER] as usize;
        let room = bytes_above(start);
        let layout = Layout::from_size_align(size_of::<Node<T>>() + room, align_of::<Node<T>>());
        let layout = layout.ok()?;
        // SAFETY: the size is not zero.
        let node = unsafe { System.alloc(layout) }.cast::<Node<T>>();
        if node.is_null() {
            return None;
        }
        // SAFETY: the allocation has room for a node and `room` bytes. The kernel does the copying, since a
        // stack that the program has made can lie anywhere, with a guard page above it.
        let stack_bytes = unsafe {
            let copy = || sys::copy_memory(sys::thread_id(), start, node.add(1).cast(), room);
            let stack_bytes = if has_given_up() { 0 } else { copy().unwrap_or(0) };
            node.write(Node { older: ptr::null_mut(), layout, stack_bytes, registers, note });
            stack_bytes
        };
        self.bytes.fetch_add(layout.size(), Relaxed);
        let _ = self.newest.fetch_update(Release, Relaxed, |older| {
            // SAFETY: no other thread has the node until the exchange succeeds.
            unsafe { (*node).older = older };
            Some(node)
        });
        Some(stack_bytes)
    }

    /// Takes out all copies, the oldest first.
    pub fn take(&self) -> Vec<(T, StackCopy<T>)> {
        let (mut next, mut taken) = (self.newest.swap(ptr::null_mut(), Acquire), Vec::new());
        while let Some(node) = NonNull::new(next) {
            // SAFETY: the swap has made the whole list this thread's, and the note is read only here.
            let Node { older, layout, note, .. } = unsafe { node.read() };
            self.bytes.fetch_sub(layout.size(), Relaxed);
            taken.push((note, StackCopy(node)));
            next = older;
        }
        taken.reverse();
        taken
    }

    /// For a forked child, in which no other thread is using it.
    pub fn clear(&self) {
        drop(self.take());
        self.bytes.store(0, Relaxed);
    }
}

/// Owns a node whose note has been moved out.
pub struct StackCopy<T>(NonNull<Node<T>>);

impl<T> StackCopy<T> {
    pub fn registers(&self) -> Registers {
        // SAFETY: the node is alive, and this field is initialised.
        unsafe { (*self.0.as_ptr()).registers }
    }

    /// From the stack pointer on.
    pub fn stack(&self) -> &[u8] {
        // SAFETY: so many bytes after the node were written by the kernel.
        unsafe {
            std::slice::from_raw_parts(
                self.0.add(1).as_ptr().cast(),
                (*self.0.as_ptr()).stack_bytes,
            )
        }
    }
}

impl<T> Drop for StackCopy<T> {
    fn drop(&mut self) {
        // SAFETY: `System` gave the node this layout, and nothing else frees it.
        unsafe { System.dealloc(self.0.as_ptr().cast(), (*self.0.as_ptr()).layout) };
    }
}

#[cfg(all(test, loom))]
mod models {
    use std::sync::Arc;

    use solco_test_atomics::{Guarded, explore, spawn};

    use super::*;

    #[test]
    fn each_copy_is_taken_once_and_whole() {
        explore(|| {
            let copies = Arc::new(StackCopies::<Arc<Guarded>>::new());
            let threads = [(); 2].map(|()| {
                let (copies, note) = (Arc::clone(&copies), Arc::<Guarded>::default());
                spawn(move || {
                    note.add_one();
                    copies.push(note, [0; _]).unwrap();
                })
            });
            let mut taken = copies.take();
            assert!(taken.iter().all(|(note, _)| note.get() == 1));
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            taken.extend(copies.take());
            assert_eq!((taken.len(), copies.bytes()), (2, 0));
        });
    }
}
