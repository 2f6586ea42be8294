//! The live state: what a trace that started now would have to be told.
//!
//! That is each ring's thread, the open scopes with their late arguments, the open spans and tasks,
//! and the latest frame marks, counter samples and heap totals. They are kept as records, so a new output, a
//! rotated file and a snapshot all start by giving them to an encoder again.

mod counters;
mod heap;
mod open_record;
mod scanner;
mod spans;
mod thread;

use counters::LastSamples;
use heap::HeapProfile;
#[cfg(all(feature = "system", unix))]
pub(crate) use heap::as_one_dump;
use open_record::nanos_of;
pub(crate) use open_record::{OpenRecord, number_in, scope_id, sort_for_replay, span_id};
pub(crate) use scanner::{Scanner, surely_within};
use solco_format::hash::hash;
use spans::OpenSpans;
use thread::LiveThread;
pub(crate) use thread::late_arguments_of;

use crate::encode::{Batch, Context, UnfinishedScopes};
use crate::record::layout::{Kind, Label, MAX_RECORD_WORDS, Tag, Word, flag};
use crate::record::reader::{FieldReader, Record};

/// A `Tag::Activity` field of a task that has been neither polled nor woken.
const NO_ACTIVITY: [u64; 3] = [Label::new(Tag::Activity, false, 16, 0).0, 0, 0];

/// How many vectors wait to be used again, and how large each may be.
const MAX_UNUSED: usize = 1024;
const MAX_UNUSED_WORDS: usize = 32;

/// A poll or a wake-up.
#[derive(Clone, Copy)]
struct Activity {
    task: u64,
    is_wake: bool,
    nanos: u64,
}

/// A slice or frame that has lasted long, and when it ended.
pub(crate) struct SlowSlice {
    pub begin: OpenRecord,
    pub end: u64,
}

pub(crate) struct LiveState {
    /// The block of the history that records are now going to.
    pub block: u64,
    /// Records of earlier blocks that have left the live state. The history takes them.
    pub closed: Vec<OpenRecord>,
    /// Slices that last this long go to `slow`, for the triggers.
    pub slow_nanos: u64,
    pub slow: Vec<SlowSlice>,
    /// By ring.
    threads: Vec<LiveThread>,
    spans: OpenSpans,
    counters: LastSamples,
    heap: HeapProfile,
    /// The ids of ends that came before their begins, in this pass and the two before it.
    early_ends: [Vec<u64>; 3],
    /// The same for activity, in this pass and the one before.
    early_activity: [Vec<Activity>; 2],
    /// The vectors of records that have ended. To free one would wait for memory that has gone cold.
    unused: Vec<Vec<Word>>,
}

impl Default for LiveState {
    fn default() -> Self {
        Self {
            block: 0,
            closed: Vec::new(),
            slow_nanos: u64::MAX,
            slow: Vec::new(),
            threads: Vec::new(),
            spans: OpenSpans::default(),
            counters: LastSamples::default(),
            heap: HeapProfile::default(),
            early_ends: Default::default(),
            early_activity: Default::default(),
            unused: Vec::new(),
        }
    }
}

impl LiveState {
    /// Suits it to checkpoints of `words` words, of which threads and their scopes keep a part.
    pub fn store_within(&mut self, words: usize) {
        self.spans.room_to_store = words / 4 * 3;
        self.counters.room_to_store = words / 16;
    }

    /// What a checkpoint is to hold. Threads come first, each followed by its scopes from the
    /// outside in.
    pub fn stored(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        let last_values = self.counters.stored().chain(self.heap.all());
        self.on_threads().chain(self.spans.stored()).chain(last_values)
    }

    pub fn on_threads(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        self.threads.iter().flat_map(LiveThread::all)
    }

    pub fn all(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        self.stored().chain(self.spans.unstored()).chain(self.counters.unstored())
    }

    /// How many open slices `stored` may lack now, and how many it has ever lacked.
    pub fn not_stored(&self) -> (u64, u64) {
        let OpenSpans { dropped, ever_unstored, .. } = self.spans;
        (self.spans.unstored().len() as u64 + dropped, ever_unstored + dropped)
    }

    /// How many open slices `all` may lack.
    pub fn not_kept(&self) -> u64 {
        self.spans.dropped
    }

    /// Whether `stored` lacks some counters, and whether `all` does.
    pub fn lacks_counters(&self) -> (bool, bool) {
        let has_dropped = self.counters.has_dropped;
        (has_dropped || self.counters.unstored().len() != 0, has_dropped)
    }

    /// Forgets the samples and frame marks of the callsites that are `off`, since later ones go unseen.
    pub fn forget_last_values(&mut self, is_off: impl Fn(u32) -> bool) {
        let is_meant = |it: &OpenRecord| is_off(it.record().header.callsite());
        let mut forgotten = self.counters.remove_if(is_meant);
        let frames = self.spans.ids_where(|it| it.is(Kind::Frame) && is_meant(it));
        forgotten.extend(frames.into_iter().filter_map(|id| self.spans.remove(id)));
        forgotten.into_iter().for_each(|record| self.close(record));
    }

    /// Scans `batch` and follows it, where there is no lock to avoid.
    pub fn scan_and_follow(
        &mut self,
        batch: Batch<'_>,
        scanner: &mut Scanner,
        context: Context<'_>,
    ) {
        scanner.scan(batch.words, batch.position, u64::MAX);
        self.follow(batch, scanner, context);
    }

    /// Follows the records of `batch` that `scanner` has found.
    pub fn follow(&mut self, batch: Batch<'_>, scanner: &Scanner, context: Context<'_>) {
        self.threads.resize_with(self.threads.len().max(batch.ring + 1), LiveThread::default);
        scanner.on_thread.iter().for_each(|at| self.on_thread(batch, *at as usize, context));
        for at in scanner.others() {
            let record = Record::first(&batch.words[at..]).unwrap_or_default();
            let copy = |own: &mut Self, spare| {
                let words = own.unused.pop().unwrap_or_default();
                OpenRecord::copy(batch, at, own.block, words, spare, context)
            };
            match record.header.kind() {
                Some(Kind::SpanBegin) => {
                    let begin = copy(self, NO_ACTIVITY.len());
                    self.span_begin(span_id(&record), begin, record.header.has(flag::TASK_BAR));
                }
                Some(Kind::SpanEnd) => {
                    let id = span_id(&record);
                    if let Some(begin) = self.spans.remove(id) {
                        self.end(begin, || nanos_of(&record, context));
                    } else {
                        let end = copy(self, 0);
                        self.early_end(id, end);
                    }
                }
                Some(Kind::Frame) => {
                    let mark = copy(self, 0);
                    self.frame(mark, context);
                }
                Some(Kind::Counter) => {
                    let sample = copy(self, 0);
                    self.counters
                        .insert(sample)
                        .into_iter()
                        .for_each(|earlier| self.close(earlier));
                }
                Some(Kind::HeapStack) => {
                    let totals = copy(self, 0);
                    self.heap.insert(totals).into_iter().for_each(|earlier| self.close(earlier));
                    if record.field(Tag::HeapTotals).is_none() {
                        self.forget_last_values(|callsite| callsite == record.header.callsite());
                    }
                }
                _ => {
                    let (task, is_wake) =
                        (number_in(&record, Tag::Task), record.header.is(Kind::Instant));
                    let activity = Activity { task, is_wake, nanos: nanos_of(&record, context) };
                    if !self.note(activity) {
                        self.early_activity[0].push(activity);
                    }
                }
            }
        }
    }

    /// Forgets what has waited in vain for a begin from another ring.
    pub fn end_pass(&mut self) {
        self.early_ends.rotate_right(1);
        for id in std::mem::take(&mut self.early_ends[0]) {
            if self.spans.get_mut(id).is_some_and(|it| it.is(Kind::SpanEnd)) {
                self.spans.remove(id);
            }
        }
        let [mut newer, mut older] = std::mem::take(&mut self.early_activity);
        older.drain(..).for_each(|activity| _ = self.note(activity));
        newer.retain(|activity| !self.note(*activity));
        self.early_activity = [older, newer];
    }

    fn on_thread(&mut self, batch: Batch<'_>, at: usize, context: Context<'_>) {
        let (record, block) = (Record::first(&batch.words[at..]).unwrap_or_default(), self.block);
        let thread = &mut self.threads[batch.ring];
        let copy = || OpenRecord::copy(batch, at, block, Vec::new(), 0, context);
        let close = |it: OpenRecord| self.closed.extend((it.block < block).then_some(it));
        match record.header.kind() {
            Some(Kind::ThreadStart) => thread.start(copy(), close),
            Some(Kind::ThreadEnd) => thread.exit(close),
            Some(Kind::ScopeBegin) => thread.begin(copy()),
            Some(Kind::ScopeArgs) => thread.add_late(copy()),
            _ => {
                let nanos = nanos_of(&record, context);
                let begin = thread.end(record.header.scope(), nanos, block, close);
                begin.into_iter().for_each(|begin| self.end(begin, || nanos));
            }
        }
    }

    #[inline(always)]
    fn span_begin(&mut self, id: u64, mut begin: OpenRecord, is_task: bool) {
        if let Some(end) = self.spans.remove(id).filter(|it| it.is(Kind::SpanEnd)) {
            self.end(begin, || end.record().time);
            return self.close(end);
        }
        if is_task
            && activity_in(&mut begin.words).is_none()
            && begin.words.len() + NO_ACTIVITY.len() <= MAX_RECORD_WORDS
        {
            begin.extend(&NO_ACTIVITY.map(u64::to_ne_bytes));
        }
        self.spans.insert(id, begin);
    }

    fn early_end(&mut self, id: u64, end: OpenRecord) {
        self.early_ends[0].push(id);
        self.spans.insert(id, end);
    }

    /// Returns whether the task is known.
    fn note(&mut self, Activity { task, is_wake, nanos }: Activity) -> bool {
        let Some(record) = self.spans.get_mut(task) else { return false };
        if let Some(times) = activity_in(&mut record.words) {
            let time = &mut times[usize::from(is_wake)];
            *time = nanos.max(u64::from_ne_bytes(*time)).to_ne_bytes();
        }
        true
    }

    fn frame(&mut self, mark: OpenRecord, context: Context<'_>) {
        let record = mark.record();
        let Some(site) = context.catalog.site(record.header.callsite()) else { return };
        let id = hash(0, site.name_of(&record).as_bytes()) | 1 << 63;
        match self.spans.remove(id) {
            // Marks from several threads are drained out of order, so only neighbours count.
            Some(later) if later.record().time > record.time => {
                return self.spans.insert(id, later);
            }
            Some(earlier) if record.header.has(flag::AFTER_GAP) => self.close(earlier),
            Some(earlier) => self.end(earlier, || record.time),
            None => {}
        }
        self.spans.insert(id, mark);
    }

    #[inline(always)]
    fn end(&mut self, begin: OpenRecord, end: impl FnOnce() -> u64) {
        if self.slow_nanos != u64::MAX
            && let end = end()
            && end.saturating_sub(begin.record().time) >= self.slow_nanos
        {
            self.slow.push(SlowSlice { begin: begin.clone(), end });
        }
        self.close(begin);
    }

    #[inline(always)]
    fn close(&mut self, record: OpenRecord) {
        if record.block < self.block {
            self.closed.push(record);
        } else if self.unused.len() < MAX_UNUSED && record.words.capacity() <= MAX_UNUSED_WORDS {
            self.unused.push(record.words);
        }
    }
}

/// The two times of the `Tag::Activity` field, which is a kept record's last.
fn activity_in(words: &mut [Word]) -> Option<&mut [Word]> {
    let has_one = Record::first(words)?.fields.last()?.tag == Tag::Activity;
    words.last_chunk_mut::<2>().filter(|_| has_one).map(|times| times.as_mut_slice())
}

/// The late arguments of the scopes in `open` that `is_shown`, for a trace that may never have those
/// scopes' ends.
pub(crate) fn unfinished_scopes<'a>(
    open: impl Iterator<Item = &'a OpenRecord> + Clone,
    is_shown: impl Fn(&Record<'_>) -> bool,
    context: Context<'_>,
) -> UnfinishedScopes {
    let mut scopes = UnfinishedScopes::default();
    let all_late: Vec<_> = open.clone().filter(|it| it.is(Kind::ScopeArgs)).collect();
    for begin in open.filter(|it| it.is_on_stack() && !all_late.is_empty()) {
        let late = late_arguments_of(begin, all_late.iter().copied()).map(OpenRecord::record);
        // The tail of an arrow is no argument, and must be written only once.
        let has_no_arrow =
            |it: &Record<'_>| it.field(Tag::Flow).or(it.field(Tag::FlowEnd)).is_none();
        // What it has allocated belongs to an end that the trace lacks.
        let is_argument = |it: &Record<'_>| has_no_arrow(it) && it.field(Tag::Allocated).is_none();
        let late = late.filter(|it| is_argument(it) && is_shown(it));
        let words: Vec<_> = late.flat_map(|it| it.fields.0).copied().collect();
        let has_any = FieldReader(&words).any(|it| it.tag == Tag::Key);
        let site = context.catalog.site(begin.record().header.callsite());
        scopes.add(begin.ring, if has_any { &words } else { &[] }, site, context);
    }
    scopes
}
