//! The hot path: this thread's writer.
//!
//! A record costs a comparison of generations, a subtraction from the credit, a clock read and
//! its own stores. Everything else leaves through `make_room`.
//!
//! Invariant: `generation` is not 0 only while `producer` has a ring of that session.
#![allow(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

pub(crate) use forwarding::task_of_host;
use measures::{MEASURED, Measures};
pub(crate) use muting::{mute, muted};
use storage::this_writer;

use super::allocations::{self, OwnAllocations, OwnWork};
use super::field::{Fields, MAX_NAME_BYTES, NO_LIMIT, Out, limit_to_fit, number};
use super::layout::{BARE_WORDS, Header, Kind, OpenScope, Tag};
use super::producer::Producer;
use super::recorder::{LentRing, Recorder, RingOwner};
use super::ring::Ring;
use super::{RecordPermit, ids, registry, traces};
use crate::plugin::table::count;
use crate::{clock, os, plugin};

pub(crate) mod forwarding;
mod measures;
#[cfg(all(test, loom))]
mod models;
mod muting;
pub(crate) mod spare;
mod storage;
#[cfg(feature = "locks")]
pub(crate) mod urgent;

const WAIT_WORDS: usize = BARE_WORDS + 2;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ready,
    /// Inside the slow path, which allocates. An allocator's events are then about solco, and vanish.
    Busy,
    /// The thread is solco's own, or is working for it.
    Muted,
    Exited,
}

struct Attachment {
    recorder: Arc<Recorder>,
    loan: LentRing,
}

/// Has no destructor, so it is there for the thread's whole life and costs no check to reach.
struct ThreadWriter {
    /// With the bit `MEASURED` while scopes are measured, which keeps records off the inlined path.
    generation: Cell<u32>,
    producer: Producer,
    mode: Cell<Mode>,
    /// Its events take the spare room, and do not wait.
    is_urgent: Cell<bool>,
    /// solco's id for the thread in this session, and its tid.
    identity: Cell<(u64, u32)>,
    attachment: Cell<Option<ManuallyDrop<Attachment>>>,
    measures: Measures,
    /// `traces` is told of the end of a scope up to this one.
    mark: Cell<OpenScope>,
}

/// What to do about a record that finds no room. Copies of solco tell each other by these numbers.
#[derive(Clone, Copy, PartialEq)]
enum IfLost {
    CountEvent = 0,
    CountArgument = 1,
    /// The caller has another place for it.
    Return = 2,
}

/// What a record needs.
#[derive(Clone, Copy)]
struct Need {
    generation: u32,
    /// Words to keep for an end.
    reserve: u8,
    if_lost: IfLost,
}

impl Need {
    #[inline(always)]
    fn event(permit: RecordPermit) -> Self {
        Self { generation: permit.generation(), reserve: 0, if_lost: IfLost::CountEvent }
    }
}

/// Writes a record, and returns its position and time. `time` is called once there is room.
#[inline(always)]
fn write(
    need: Need,
    header: Header,
    time: impl FnOnce() -> u64,
    fields: impl Fields,
) -> Option<(u64, u64)> {
    let (writer, words) = (this_writer(), BARE_WORDS + fields.words(NO_LIMIT));
    if writer.generation.get() == need.generation && writer.take_straight(words, need.reserve) {
        // SAFETY: the room was just taken, and `time` only reads a clock.
        Some(unsafe { writer.put_straight(header, time(), &fields, words) })
    } else {
        write_slowly(need, header, time, fields)
    }
}

#[cold]
#[inline(never)]
fn write_slowly(
    need: Need,
    header: Header,
    time: impl FnOnce() -> u64,
    fields: impl Fields,
) -> Option<(u64, u64)> {
    let (writer, words) = (this_writer(), BARE_WORDS + fields.words(NO_LIMIT));
    let written = if allocations::COUNTED
        && writer.is_measured_in(need.generation)
        && writer.take_straight(words, need.reserve)
    {
        // SAFETY: the room was just taken, and `time` only reads a clock.
        unsafe { writer.put_straight(header, time(), &fields, words) }
    } else if let Some(host) = plugin::host_of(need.generation) {
        return forwarding::write(host, need, header, time(), &fields);
    } else {
        let limit = writer.make_room(need, &|limit| BARE_WORDS + fields.words(limit))?;
        writer.put(header.with_words(BARE_WORDS + fields.words(limit)), time(), &fields, limit)
    };
    if need.reserve != 0 && writer.generation.get() & MEASURED != 0 {
        writer.measures.note_baseline(written.0);
    }
    Some(written)
}

/// Records an event at the time that `time` gives, and returns that time.
#[inline(always)]
pub(crate) fn event(
    permit: RecordPermit,
    kind: Kind,
    flags: u16,
    time: impl FnOnce() -> u64,
    fields: impl Fields,
) -> Option<u64> {
    write(Need::event(permit), permit.header(kind, flags), time, fields).map(|(_, time)| time)
}

/// Begins a scope and keeps room for its end. Also returns its ticks.
#[inline(always)]
pub(crate) fn begin_scope(
    permit: RecordPermit,
    flags: u16,
    fields: impl Fields,
) -> (OpenScope, u64) {
    begin_scope_at(permit, flags, clock::ticks, fields)
}

/// The same, at the ticks that `time` gives.
#[inline(always)]
pub(crate) fn begin_scope_at(
    permit: RecordPermit,
    flags: u16,
    time: impl FnOnce() -> u64,
    fields: impl Fields,
) -> (OpenScope, u64) {
    let need = Need { reserve: BARE_WORDS as u8, ..Need::event(permit) };
    match write(need, permit.header(Kind::ScopeBegin, flags), time, fields) {
        Some((position, ticks)) => (OpenScope::new(need.generation, position), ticks),
        None => (OpenScope::NONE, 0),
    }
}

/// Ends a scope that this thread began, at `ticks`. An end from an earlier session is discarded.
#[inline(always)]
pub(crate) fn end_scope(scope: OpenScope, ticks: u64) {
    let writer = this_writer();
    if scope.generation() == 0 {
        return;
    }
    if writer.generation.get() == scope.generation()
        && scope.0 > writer.mark.get().0
        && writer.producer.has_straight_room(BARE_WORDS)
    {
        // SAFETY: there is straight room, which the scope's begin has taken.
        unsafe { writer.put_straight(Header::scope_end(scope.position()), ticks, &(), BARE_WORDS) };
    } else {
        end_scope_slowly(scope, ticks);
    }
}

#[cold]
#[inline(never)]
fn end_scope_slowly(scope: OpenScope, ticks: u64) {
    let writer = this_writer();
    if scope.0 <= writer.mark.get().0 {
        writer.mark.set(traces::leave(scope, writer.open_scopes_in(scope.generation()) > 1));
    }
    if writer.is_measured_in(scope.generation()) {
        writer.measures.add_to(scope);
    } else if let Some(host) = plugin::host_of(scope.generation()) {
        return (host.end_scope)(scope.0, ticks);
    }
    let header = Header::scope_end(scope.position());
    if writer.session() != scope.generation() {
        return;
    }
    if writer.producer.has_straight_room(BARE_WORDS) {
        // SAFETY: there is straight room, which the scope's begin has taken.
        unsafe { writer.put_straight(header, ticks, &(), BARE_WORDS) };
    } else {
        writer.put(header, ticks, &(), 0);
    }
}

#[inline(always)]
pub(super) fn set_mark(scope: OpenScope) {
    this_writer().mark.set(scope);
}

/// A place after the begins of this thread's open scopes, and before any other. `None` if it has none.
pub(super) fn after_open_scopes() -> Option<OpenScope> {
    let (writer, generation) = (this_writer(), this_writer().session());
    (writer.open_scopes_in(generation) > 0)
        .then(|| OpenScope::new(generation, writer.producer.position() - 1))
}

/// Adds arguments to a scope that this thread began.
#[inline]
pub(crate) fn scope_arguments(scope: OpenScope, fields: impl Fields) {
    if scope.is_recorded() {
        let need =
            Need { generation: scope.generation(), reserve: 0, if_lost: IfLost::CountArgument };
        write(need, Header::for_scope(Kind::ScopeArgs, scope.position()), || 0, fields);
    }
}

/// Begins a span at `time`, in the common ring if this is one of solco's own threads.
#[cfg(feature = "tracing")]
#[inline(always)]
pub(crate) fn begin_span_at(
    permit: RecordPermit,
    flags: u16,
    time: u64,
    fields: impl Fields,
) -> Option<u64> {
    if !os::is_own_thread() {
        return event(permit, Kind::SpanBegin, flags, || time, fields);
    }
    let header = permit.header(Kind::SpanBegin, flags);
    registry::recorder(permit.generation())?.write_common(header, time, &fields).then_some(time)
}

/// Ends a span, in the common ring if this thread cannot.
#[inline(always)]
pub(crate) fn end_span(permit: RecordPermit, flags: u16, time: u64, fields: impl Fields + Copy) {
    #[cold]
    #[inline(never)]
    fn elsewhere(permit: RecordPermit, header: Header, time: u64, fields: impl Fields) {
        if let Some(recorder) = registry::recorder(permit.generation()) {
            recorder.write_common(header, time, &fields);
        }
    }
    let need = Need { if_lost: IfLost::Return, ..Need::event(permit) };
    let header = permit.header(Kind::SpanEnd, flags);
    if write(need, header, move || time, fields).is_none() {
        elsewhere(permit, header, time, fields);
    }
}

/// Counts an event that cannot be recorded as it is.
#[cold]
pub(crate) fn count_lost_event(permit: RecordPermit) {
    if let Some(host) = plugin::host_of(permit.generation()) {
        (host.count)(permit.generation(), count::LOST_EVENT);
    } else if let Some(recorder) = registry::recorder(permit.generation()) {
        recorder.count_lost_events(1);
    }
}

#[cold]
pub(crate) fn count_lost_argument() {
    match registry::host_in_use() {
        Some((host, generation)) => _ = (host.count)(generation, count::LOST_ARGUMENT),
        None => registry::count_lost_argument(),
    }
}

/// Sends this thread's next record down the slow path, which decides whether scopes are measured.
#[cfg_attr(not(has_heap), allow(dead_code))]
pub(crate) fn reconsider_measures() {
    let writer = this_writer();
    if writer.generation.get() != 0 {
        writer.generation.set(writer.generation.get() | MEASURED);
        writer.producer.leave_piece();
    }
}

/// The generation of the session that this thread last recorded in, or 0, and its id and tid there.
#[inline(always)]
pub(crate) fn identity() -> (u32, (u64, u32)) {
    match registry::host_in_use() {
        Some((host, _)) => {
            let thread = (host.this_thread)();
            (thread.generation, (thread.id, thread.tid))
        }
        None => (this_writer().session(), this_writer().identity.get()),
    }
}

/// Changes whenever this thread records.
pub(crate) fn progress() -> (u32, u64) {
    (this_writer().session(), this_writer().producer.position())
}

/// Lets go of this thread's ring if it belongs to the session of `generation`, which has ended.
pub(crate) fn leave(generation: u32) {
    let writer = this_writer();
    if writer.session() == generation && writer.mode.get() == Mode::Ready {
        drop(writer.detach());
        writer.measures.forget();
    }
}

/// In a forked child: forgets the parent's ring without writing to it.
pub(super) fn abandon_ring() {
    std::mem::forget(this_writer().detach());
}

impl ThreadWriter {
    const fn new() -> Self {
        Self {
            generation: Cell::new(0),
            producer: Producer::new(),
            mode: Cell::new(Mode::Ready),
            is_urgent: Cell::new(false),
            identity: Cell::new((0, 0)),
            attachment: Cell::new(None),
            measures: Measures::new(),
            mark: Cell::new(OpenScope::NONE),
        }
    }

    /// The generation of the session that it has a ring of, or 0.
    fn session(&self) -> u32 {
        self.generation.get() & !MEASURED
    }

    /// Each has room kept for its end, and so has the thread itself.
    fn open_scopes_in(&self, generation: u32) -> usize {
        let is_recording = generation != 0 && self.session() == generation;
        if is_recording { (self.producer.reserved() / BARE_WORDS).saturating_sub(1) } else { 0 }
    }

    #[inline(always)]
    fn is_measured_in(&self, generation: u32) -> bool {
        self.generation.get() == generation | MEASURED
    }

    /// Stops recording for good, and only then lets another thread have the ring.
    fn exit(&self) {
        let _own = OwnWork::begin();
        self.mode.set(Mode::Busy);
        self.sign_off();
        if self.generation.get() != 0 {
            let header = Header::new(Kind::ThreadEnd, 0, 0).with_words(BARE_WORDS);
            self.put(header, clock::ticks(), &(), 0);
        }
        if let Some(Attachment { recorder, loan, .. }) = self.detach() {
            recorder.return_ring(loan);
        }
        self.measures.forget();
        self.mode.set(Mode::Exited);
    }

    /// Leaves the roster, and records this thread's name again if it has changed.
    fn sign_off(&self) {
        let Some(attachment) = self.attachment.take() else { return };
        if let Some(thread) = attachment.recorder.roster.remove(attachment.loan.index)
            && let Some(name) = os::own_system_name().filter(|name| *name != thread.system_name)
        {
            self.introduce(&attachment, 0, &thread.fields(&name));
        }
        self.attachment.set(Some(attachment));
    }

    /// Writes a `ThreadStart` and keeps `reserve` more words. Returns its position.
    fn introduce(
        &self,
        attachment: &Attachment,
        reserve: usize,
        fields: &impl Fields,
    ) -> Option<u64> {
        let words_at = |limit| BARE_WORDS + fields.words(limit);
        let limit = self.take_room(attachment, reserve, &words_at)?;
        let header = Header::new(Kind::ThreadStart, 0, 0).with_words(words_at(limit));
        Some(self.put(header, clock::ticks(), fields, limit).0)
    }

    /// Takes room in one piece for a record that is too short to have anything to cut, and `reserve` more.
    #[inline(always)]
    fn take_straight(&self, words: usize, reserve: u8) -> bool {
        words <= MAX_NAME_BYTES / 8
            && self.producer.has_straight_room(words)
            && self.producer.take(words + usize::from(reserve))
    }

    /// The same as `put` for a record of `words` words.
    ///
    /// # Safety
    ///
    /// They must have been taken, and the producer must have straight room for them.
    #[inline(always)]
    unsafe fn put_straight(
        &self,
        header: Header,
        time: u64,
        fields: &impl Fields,
        words: usize,
    ) -> (u64, u64) {
        let position = self.producer.position();
        // SAFETY: the caller vouches for the room. `Fields::put` runs none of the user's code and neither
        // allocates nor frees, so nothing can trace from inside it. Its one call into this module,
        // `count_lost_argument`, does not touch the `ThreadWriter`.
        unsafe {
            self.producer.write_straight(
                words,
                #[inline(always)]
                |out| {
                    out.word(header.with_words(words).0);
                    out.word(time);
                    fields.put(out, NO_LIMIT);
                },
            );
        }
        (position, time)
    }

    /// Writes a record into room that was taken for it, and returns its position and time.
    #[inline(always)]
    fn put(&self, header: Header, time: u64, fields: &impl Fields, limit: usize) -> (u64, u64) {
        let position = self.producer.position();
        self.producer.write(|out| {
            out.word(header.0);
            out.word(time);
            fields.put(out, limit);
        });
        (position, time)
    }

    /// Takes room for a record of `words_at(limit)` words and returns the limit, or deals with
    /// the record's loss.
    fn make_room(&self, need: Need, words_at: &dyn Fn(usize) -> usize) -> Option<usize> {
        match self.mode.get() {
            Mode::Ready => {}
            Mode::Muted | Mode::Busy => return None,
            Mode::Exited => {
                let recorder = registry::recorder(need.generation)?;
                count_lost(&recorder, None, need.if_lost);
                return None;
            }
        }
        let _own = OwnAllocations::begin();
        self.mode.set(Mode::Busy);
        if self.session() != need.generation
            && let Some(recorder) = registry::recorder(need.generation)
            && !self.attach(&recorder)
        {
            count_lost(&recorder, None, need.if_lost);
        }
        let mut limit = None;
        if self.session() == need.generation
            && let Some(attachment) = self.attachment.take()
        {
            self.generation.set(need.generation | self.measures.bit_for(&attachment.recorder));
            limit = self.take_room(&attachment, need.reserve.into(), words_at);
            if limit.is_none() {
                count_lost(&attachment.recorder, Some(&attachment.loan.ring), need.if_lost);
            }
            self.attachment.set(Some(attachment));
        }
        self.mode.set(Mode::Ready);
        limit
    }

    fn take_room(
        &self,
        attachment: &Attachment,
        reserve: usize,
        words_at: &dyn Fn(usize) -> usize,
    ) -> Option<usize> {
        let Attachment { recorder, loan: LentRing { ring, .. }, .. } = attachment;
        let limit = limit_to_fit(words_at, ring.max_record() - reserve)?;
        let words = words_at(limit) + reserve;
        // Leaked or very deep scopes must not take the room that waiting depends on.
        if reserve != 0 && self.producer.reserved() > ring.capacity() / 4 {
            return None;
        }
        // A long record, or one at the end of a piece, may need no look at the drain's side of the ring.
        if self.producer.take(words) {
            return Some(limit);
        }
        recorder.wake_drain_for(ring);
        let spare = attachment.spare_words();
        if !self.producer.refill_sparing(words, spare) {
            self.wait_for_room(attachment, words, &|| self.is_urgent.get());
            if !self.producer.refill_sparing(words, spare) && spare != 0 {
                self.producer.refill_exactly(words);
            }
        }
        self.producer.take(words).then_some(limit)
    }

    /// Waits until `words` words are free beside the spare ones, or the thread `must_go_on`.
    fn wait_for_room(&self, attachment: &Attachment, words: usize, must_go_on: &dyn Fn() -> bool) {
        let Attachment { recorder, loan: LentRing { ring, .. }, .. } = attachment;
        // Waiting for more than this record makes pauses few.
        let enough =
            self.producer.reserved() + words + attachment.spare_words() + ring.capacity() / 8;
        if !recorder.may_wait() || must_go_on() || ring.has_room(enough) {
            return;
        }
        let start = clock::ticks();
        recorder.wait_for_room(|| ring.has_room(enough) || must_go_on());
        if self.generation.get() != 0
            && self.producer.refill_exactly(words + WAIT_WORDS)
            && self.producer.take(WAIT_WORDS)
        {
            let header = Header::new(Kind::Wait, 0, 0).with_words(WAIT_WORDS);
            self.put(header, start, &number(Tag::Unsigned, clock::ticks()), 0);
        }
    }

    /// Moves to a ring of `recorder` and introduces this thread in it.
    fn attach(&self, recorder: &Arc<Recorder>) -> bool {
        let _uncancellable = os::Uncancellable::begin();
        #[cfg(has_stacks)]
        os::sampling::own_timers::adopt_this_thread();
        drop(self.detach());
        self.measures.forget();
        let loan = os::on_thread_exit(|| this_writer().exit()).then(|| recorder.lend_ring());
        let Some(loan) = loan.flatten() else { return false };
        self.producer.attach(loan.ring.clone());
        let attachment = Attachment { recorder: Arc::clone(recorder), loan };

        let (system_name, name) = (os::own_system_name().unwrap_or_default(), os::thread_name());
        let thread = RingOwner { id: ids::next(), tid: os::thread_id(), start: 0, system_name };
        // The reserve is for `ThreadEnd`.
        let Some(start) = self.introduce(&attachment, BARE_WORDS, &thread.fields(&name)) else {
            self.producer.detach();
            recorder.return_ring(attachment.loan);
            return false;
        };
        self.identity.set((thread.id, thread.tid as u32));
        recorder.roster.add(attachment.loan.index, RingOwner { start, ..thread });
        self.attachment.set(Some(ManuallyDrop::new(attachment)));
        self.generation.set(recorder.generation);
        true
    }

    fn detach(&self) -> Option<Attachment> {
        self.generation.set(0);
        let attachment = self.attachment.take().map(ManuallyDrop::into_inner);
        self.producer.detach();
        attachment
    }
}

fn count_lost(recorder: &Recorder, own_ring: Option<&Ring>, if_lost: IfLost) {
    match (if_lost, own_ring) {
        (IfLost::CountEvent, Some(ring)) => ring.count_lost(),
        (IfLost::CountEvent, None) => recorder.count_lost_events(1),
        (IfLost::CountArgument, _) => recorder.count_lost_argument(),
        (IfLost::Return, _) => {}
    }
}
