//! The state of each live `tracing` span, by its id.
//!
//! The registry's extensions would do this job, but their two lookups, box and hash map cost more
//! than everything else that the layer does for a span.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use super::entered::{self, SpanKey};
use super::span::SpanState;
use crate::os::fork_safe::{self, Guard, Lock};
use crate::record::ids;
use crate::record::source::{self, Source, Sweep};

const SHARD_BITS: u32 = 9;
/// The registry counts the reuses of a slot in an id's top bits. Without them, a thread's spans
/// keep to a few shards, which stay in its cache. Only speed depends on this.
const REUSE_BITS: u32 = 13;

thread_local! {
    /// The table of this thread's newest layer, until that is in a subscriber. A layer that is
    /// dropped meanwhile is being replaced by it, as in `handle.reload(layer())`.
    static SUCCESSOR: Cell<Weak<SpanTable>> = const { Cell::new(Weak::new()) };
}

pub(super) struct SpanTable {
    /// Marks the layer's entries on each thread's stack. A successor takes it over.
    layer: AtomicU64,
    shards: Box<[Aligned]>,
    /// Stands in for a shard that is out of range, which none is.
    spare: Aligned,
    /// Whether spans that may be futures get bars.
    pub shows_futures: AtomicBool,
}

#[derive(Default)]
#[repr(align(128))]
struct Aligned(Lock<Shard>);

#[derive(Default)]
pub(super) struct Shard {
    /// Most shards hold at most one span, which then costs no hashing.
    first: Option<SpanState>,
    first_id: u64,
    others: HashMap<u64, SpanState>,
}

impl SpanTable {
    pub fn new() -> Arc<Self> {
        // A map draws random keys.
        let _uncancellable = crate::os::Uncancellable::begin();
        fork_safe::watch_for_forks();
        let shards = std::iter::repeat_with(Aligned::default).take(1 << SHARD_BITS).collect();
        let (spare, shows_futures) = (Aligned::default(), true.into());
        let table = Arc::new(Self { layer: ids::next().into(), shards, spare, shows_futures });
        source::add_to_drain(Arc::<Self>::downgrade(&table));
        let _ = SUCCESSOR.try_with(|successor| successor.set(Arc::downgrade(&table)));
        table
    }

    /// Notes that the layer is in a subscriber.
    pub fn note_installed(&self) {
        let _ = SUCCESSOR.try_with(|successor| {
            let newest = successor.take();
            if !std::ptr::eq(newest.as_ptr(), self) {
                successor.set(newest);
            }
        });
    }

    #[inline(always)]
    pub fn layer(&self) -> u64 {
        self.layer.load(Relaxed)
    }

    #[inline(always)]
    pub fn key(&self, span: u64) -> SpanKey {
        SpanKey { span, layer: self.layer() }
    }

    /// The part of the table with `id` in it. Hold one at a time, and run no user's code meanwhile.
    #[inline(always)]
    pub fn lock(&self, id: u64) -> Guard<'_, Shard> {
        self.shard(id).lock()
    }

    #[inline(always)]
    fn shard(&self, id: u64) -> &Lock<Shard> {
        let slot = id & (u64::MAX >> REUSE_BITS);
        let index = slot.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SHARD_BITS);
        &self.shards.get(index as usize).unwrap_or(&self.spare).0
    }

    /// A span in a shard that is busy waits for the next sweep, and so do its children.
    fn begin_overdue_bar(&self, id: u64, parent: u64, sweep: &Sweep<'_>) -> Option<()> {
        let mut around = self.shard(parent).lock_unless(true)?;
        let is_overdue = |state: &mut SpanState| state.overdue_since(sweep).is_some();
        if around.get(parent).is_some_and(is_overdue) {
            return None;
        }
        let bar = around.get(parent).and_then(|state| state.bar().cloned());
        drop(around);
        let mut shard = self.shard(id).lock_unless(true)?;
        let state = shard.get(id)?;
        is_overdue(state).then(|| state.begin_bar(bar.map(|bar| (parent, bar)), None))
    }
}

/// The layer writes a bar only once it knows that it has a future. One that hangs after its first poll never tells it.
impl Source for SpanTable {
    fn write_overdue_begins(&self, sweep: &Sweep<'_>) {
        if !self.shows_futures.load(Relaxed) {
            return;
        }
        let mut overdue = Vec::new();
        for mut shard in self.shards.iter().filter_map(|shard| shard.0.lock_unless(true)) {
            let Shard { first, first_id, others } = &mut *shard;
            let all = first.iter_mut().map(|first| (&*first_id, first)).chain(others);
            overdue.extend(
                all.filter_map(|(id, it)| Some((it.overdue_since(sweep)?, *id, it.entered_in))),
            );
        }
        // Parents first.
        overdue.sort_unstable();
        for (_, id, parent) in overdue.into_iter().take_while(|_| (sweep.has_room)()) {
            self.begin_overdue_bar(id, parent, sweep);
        }
    }
}

/// Spans outlive a layer that is taken out through `reload`, which will never see them end.
impl Drop for SpanTable {
    fn drop(&mut self) {
        let shards = self.shards.iter().map(|shard| std::mem::take(&mut *shard.0.lock()));
        let each =
            |it: Shard| it.first.map(|first| (it.first_id, first)).into_iter().chain(it.others);
        let mut spans = shards.flat_map(each).peekable();
        if spans.peek().is_none() {
            return;
        }
        if let Some(successor) = SUCCESSOR.try_with(Cell::take).ok().and_then(|it| it.upgrade()) {
            successor.layer.store(self.layer(), Relaxed);
            spans.for_each(|(id, state)| _ = successor.lock(id).insert(id, || state));
        } else {
            entered::post_end(self.layer(), None);
            entered::with_stack(|_| ());
            spans.for_each(|(_, mut state)| state.abandon());
        }
    }
}

impl Shard {
    #[inline(always)]
    pub fn get(&mut self, id: u64) -> Option<&mut SpanState> {
        if self.first_id == id { self.first.as_mut() } else { self.other(id) }
    }

    #[inline(never)]
    fn other(&mut self, id: u64) -> Option<&mut SpanState> {
        self.others.get_mut(&id)
    }

    /// Adds a state, in place of any that a closed span with this id left behind.
    #[inline(always)]
    pub fn insert(&mut self, id: u64, make: impl FnOnce() -> SpanState) -> &mut SpanState {
        if self.first.is_none() || self.first_id == id {
            self.first_id = id;
            self.first.insert(make())
        } else {
            self.insert_other(id, make())
        }
    }

    #[inline(never)]
    fn insert_other(&mut self, id: u64, state: SpanState) -> &mut SpanState {
        self.others.entry(id).insert_entry(state).into_mut()
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u64) {
        if self.first_id == id {
            self.first = None;
            self.first_id = 0;
        } else if !self.others.is_empty() {
            self.remove_other(id);
        }
    }

    #[inline(never)]
    fn remove_other(&mut self, id: u64) {
        self.others.remove(&id);
    }
}
