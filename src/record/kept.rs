//! Memory for callsites that are made at run time, and kept for good.
//!
//! It is a part of this copy's module. So it goes away when a plugin is unloaded, and making a callsite does
//! not call an allocator that traces. What does not fit is leaked.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::allocations::Uncounted;

/// For some 4,000 callsites. Only what is used takes any memory.
const BYTES: usize = 2 << 20;

struct Room(UnsafeCell<MaybeUninit<[u8; BYTES]>>);

// SAFETY: `USED` gives each of its bytes to one caller.
unsafe impl Sync for Room {}

static ROOM: Room = Room(UnsafeCell::new(MaybeUninit::uninit()));
static USED: AtomicUsize = AtomicUsize::new(0);

fn room_for<T>(len: usize) -> &'static mut [MaybeUninit<T>] {
    let base = ROOM.0.get().cast::<u8>();
    let start = |used: usize| (base.addr() + used).next_multiple_of(align_of::<T>()) - base.addr();
    let end = |used| start(used).checked_add(size_of::<T>().checked_mul(len)?);
    match USED.fetch_update(Relaxed, Relaxed, |used| end(used).filter(|end| *end <= BYTES)) {
        // SAFETY: these bytes lie in `ROOM`, are aligned, and are given out only this once.
        Ok(used) => unsafe { std::slice::from_raw_parts_mut(base.add(start(used)).cast(), len) },
        Err(_) => {
            let _own = Uncounted::begin();
            Box::leak(Box::new_uninit_slice(len))
        }
    }
}

pub(crate) fn value<T>(value: T) -> &'static T {
    match room_for(1) {
        [slot, ..] => slot.write(value),
        [] => Box::leak(Box::new(value)),
    }
}

/// Keeps what `make` makes of each item.
pub(crate) fn list<I, T>(
    items: impl Iterator<Item = I> + Clone,
    mut make: impl FnMut(I) -> T,
) -> &'static [T] {
    let room = room_for(items.clone().count());
    let len = room.iter_mut().zip(items).fold(0, |len, (slot, item)| {
        slot.write(make(item));
        len + 1
    });
    // SAFETY: so many have just been written.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), len) }
}

pub(crate) fn bytes(bytes: &[u8]) -> &'static [u8] {
    list(bytes.iter(), |byte| *byte)
}

/// Replaces what is not UTF-8.
pub(crate) fn text(bytes: &[u8]) -> &'static str {
    let valid = bytes.utf8_chunks().flat_map(|chunk| {
        let mark = if chunk.invalid().is_empty() { "" } else { "\u{fffd}" };
        chunk.valid().bytes().chain(mark.bytes())
    });
    str::from_utf8(list(valid, |byte| byte)).unwrap_or_default()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn values_are_aligned_and_apart_whether_or_not_they_fit() {
        let kept = [text(b"a\xff\xc3"), text("é".as_bytes()), text(b"")];
        let (wide, large) = (value(u128::MAX), list(0..BYTES, |index| index as u16));
        assert_eq!(kept, ["a��", "é", ""]);
        assert!(std::ptr::from_ref(wide).is_aligned() && *wide == u128::MAX);
        assert!(large.iter().copied().eq((0..BYTES).map(|index| index as u16)));
    }
}
