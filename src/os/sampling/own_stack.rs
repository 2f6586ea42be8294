//! A thread's copy of its own registers and stack, which another thread unwinds.
//!
//! An allocator calls this, so it never waits, and takes its memory straight from the system's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::asm;
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::{Registers, STACK_BYTES, copy_from};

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
pub(crate) struct Pile<T> {
    newest: AtomicPtr<Node<T>>,
    bytes: AtomicUsize,
}

/// The ends of the stack that this thread was started on, or zeros.
fn bounds() -> (usize, usize) {
    thread_local!(static KNOWN: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    let ask = || {
        let (mut bottom, mut size) = (ptr::null_mut(), 0);
        // SAFETY: zeros are valid attributes, which are read and destroyed only once they are filled.
        unsafe {
            let mut attributes = std::mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut bottom, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
        }
        (bottom.addr(), bottom.addr() + size)
    };
    let bounds = KNOWN.get().unwrap_or_else(ask);
    KNOWN.set(Some(bounds));
    bounds
}

impl<T: Send> Pile<T> {
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), bytes: AtomicUsize::new(0) }
    }

    /// About how much memory its copies take.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Adds a copy whose innermost frame is this function's, and returns the bytes of stack in it,
    /// unless there is no memory.
    #[inline(never)]
    pub fn push_own_stack(&self, note: T) -> Option<usize> {
        let mut registers: Registers = [0; 17];
        // SAFETY: it writes only to `registers`. These are all that unwinding from a call needs.
        unsafe {
            asm!(
                "mov [rdi + 3 * 8], rbx", "mov [rdi + 6 * 8], rbp", "mov [rdi + 7 * 8], rsp",
                "mov [rdi + 12 * 8], r12", "mov [rdi + 13 * 8], r13",
                "mov [rdi + 14 * 8], r14", "mov [rdi + 15 * 8], r15",
                "lea rax, [rip]", "mov [rdi + 16 * 8], rax",
                in("rdi") registers.as_mut_ptr(), out("rax") _, options(nostack, preserves_flags),
            );
        }
        let (start, (bottom, top)) = (registers[7] as usize, bounds());
        // A coroutine or a signal handler can run on a stack whose end is not known.
        // Far from the top, the bounds of a main stack without a limit can include one.
        let known =
            (bottom..top).contains(&start).then(|| top - start).filter(|it| *it <= MAX_BYTES);
        let room = known.unwrap_or(STACK_BYTES);
        let layout = Layout::from_size_align(size_of::<Node<T>>() + room, align_of::<Node<T>>());
        let layout = layout.ok()?;
        // SAFETY: the size is not zero.
        let node = unsafe { System.alloc(layout) }.cast::<Node<T>>();
        if node.is_null() {
            return None;
        }
        // SAFETY: the allocation has room for a node and `room` bytes. A stack is mapped from its pointer
        // to its top, and assembly may read it even where Rust holds it to be uninitialised or borrowed.
        let stack_bytes = unsafe {
            let copy = node.add(1).cast::<u8>();
            let stack_bytes = if known.is_some() {
                asm!(
                    "rep movsb", inout("rdi") copy => _, inout("rsi") start => _, inout("rcx") room => _,
                    options(nostack, preserves_flags),
                );
                room
            } else {
                copy_from(crate::os::thread_id() as u32, start as u64, copy, room)
            };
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
pub(crate) struct StackCopy<T>(NonNull<Node<T>>);

impl<T> StackCopy<T> {
    pub fn registers(&self) -> Registers {
        // SAFETY: the node is alive, and this field is initialised.
        unsafe { (*self.0.as_ptr()).registers }
    }

    /// From the stack pointer on.
    pub fn stack(&self) -> &[u8] {
        // SAFETY: so many bytes after the node were written by assembly or by the kernel.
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
