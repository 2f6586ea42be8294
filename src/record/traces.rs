//! Which W3C trace a thread's scopes are part of.
//!
//! The writer does not keep a list of open scopes. So it keeps a mark, and tells this module when a scope ends that
//! began before that.

use std::cell::Cell;
use std::num::NonZeroU64;

use super::layout::OpenScope;
use super::{ids, writer};

/// Further scopes with another trace than the one around them are taken for a part of that.
const MAX_NESTED: usize = 8;

/// What all contexts of one request have in common. It is whole words, since a copy of smaller fields stalls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trace {
    /// For a trace that began here, the second half is a number of this process, and is scrambled only for use.
    halves: [u64; 2],
    /// The header's flags in the lowest byte, and the bits below.
    bits: NonZeroU64,
    /// The span id by which it came into this process, or 0.
    pub caller: u64,
}

/// Always set, so that an `Option` takes no more room.
const PRESENT: NonZeroU64 = NonZeroU64::new(1 << 8).unwrap();
const IS_SCRAMBLED: u64 = 1 << 9;
const IS_GIVEN: u64 = 1 << 10;

impl Default for Trace {
    fn default() -> Self {
        Self { halves: [0; 2], bits: PRESENT, caller: 0 }
    }
}

/// Each bit of the result depends on all of `value`'s, and no two values give the same.
pub(crate) fn scrambled(value: u64) -> u64 {
    let value = (value ^ value >> 31).wrapping_mul(0x9e6c_63d0_676a_9a99);
    let value = (value ^ value >> 29).wrapping_mul(0xd6e8_feb8_6659_fd93);
    value ^ value >> 32
}

impl Trace {
    pub const SAMPLED: u8 = 1;

    pub fn with_id(id: u128, flags: u8, caller: u64) -> Self {
        let bits = PRESENT | IS_SCRAMBLED | IS_GIVEN | u64::from(flags);
        Self { halves: [(id >> 64) as u64, id as u64], bits, caller }
    }

    /// The one that begins here, at what has this id.
    #[inline(always)]
    pub fn beginning_at(id: u64) -> Self {
        Self { halves: [ids::salt(), id], bits: PRESENT | u64::from(Self::SAMPLED), caller: 0 }
    }

    /// The same for a request that has come without a header.
    pub fn given(self) -> Self {
        Self { bits: self.bits | IS_GIVEN, ..self }
    }

    /// The same for a process that does not record.
    pub fn unsampled(self) -> Self {
        Self { bits: PRESENT | (self.bits.get() & !u64::from(u8::MAX)), ..self }
    }

    /// Whether it came with a header or with `TraceContext::root`, and not for lack of those.
    #[inline(always)]
    pub fn is_given(&self) -> bool {
        self.bits.get() & IS_GIVEN != 0
    }

    pub fn flags(&self) -> u8 {
        self.bits.get() as u8
    }

    pub fn id(&self) -> u128 {
        let [high, low] = match self.halves {
            [salt, id] if self.bits.get() & IS_SCRAMBLED == 0 => {
                [scrambled(salt ^ scrambled(id)), scrambled(salt.wrapping_add(id)).max(1)]
            }
            halves => halves,
        };
        u128::from(high) << 64 | u128::from(low)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    /// It ends with this scope, or with any that is older.
    scope: OpenScope,
    /// Unless it `is_implicit`: then it lasts as long as the thread is in any scope.
    #[cfg_attr(not(feature = "record"), allow(dead_code))]
    is_implicit: bool,
    /// The traced task that it was begun in, or 0.
    task: u64,
    trace: Trace,
}

struct Entries {
    count: Cell<usize>,
    all: [Cell<Option<Entry>>; MAX_NESTED],
}

thread_local!(static ENTRIES: Entries = const { Entries { count: Cell::new(0), all: [const { Cell::new(None) }; MAX_NESTED] } });

impl Entries {
    #[inline(always)]
    fn last(&self) -> Option<Entry> {
        self.all.get(self.count.get().checked_sub(1)?)?.get()
    }

    #[inline(always)]
    fn push(&self, entry: Entry) {
        if let Some(slot) = self.all.get(self.count.get()) {
            slot.set(Some(entry));
            self.count.set(self.count.get() + 1);
            writer::set_mark(entry.scope);
        }
    }
}

/// That of this thread's innermost scope which has one, if that began in the traced task with the id `task`.
#[inline(always)]
pub(crate) fn of_scope(task: u64) -> Option<Trace> {
    let entry = ENTRIES.with(Entries::last)?;
    (entry.task == task && entry.scope.generation() == writer::identity().0).then_some(entry.trace)
}

/// Makes `trace` that of `scope`, which has just begun.
#[inline]
pub(crate) fn enter(scope: OpenScope, task: u64, trace: Trace) {
    if scope.is_recorded() && of_scope(task) != Some(trace) {
        ENTRIES.with(|entries| entries.push(Entry { scope, is_implicit: false, task, trace }));
    }
}

/// Begins one for this thread's outermost scope.
#[inline(never)]
pub(crate) fn begin_implicit() -> Trace {
    let trace = Trace::beginning_at(ids::next());
    if let Some(scope) = writer::after_open_scopes() {
        ENTRIES.with(|entries| {
            entries.count.set(0);
            entries.push(Entry { scope, is_implicit: true, task: 0, trace });
        });
    }
    trace
}

/// `scope` has ended, and is no later than the mark. Returns the new mark.
#[cfg(feature = "record")]
#[inline]
pub(super) fn leave(scope: OpenScope, has_open_scopes: bool) -> OpenScope {
    ENTRIES.with(|entries| {
        while let Some(entry) = entries.last() {
            if entry.scope.generation() == scope.generation() {
                if entry.scope.position() < scope.position() {
                    return entry.scope;
                } else if entry.is_implicit && has_open_scopes {
                    entries.count.set(entries.count.get() - 1);
                    entries.push(Entry { scope, ..entry });
                    return scope;
                }
            }
            entries.count.set(entries.count.get() - 1);
        }
        OpenScope::NONE
    })
}
