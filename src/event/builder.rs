//! What a macro builds once its category is on: the event's fields, gathered in its type.
//!
//! Options are methods, so one that is misspelt or does not suit the macro is a compile error
//! at the user's own token. All of the user's code has run by the time of `finish`.

use std::ops::Range;

use super::parent::{Lineage, ParentLike};
use super::timestamp::Moment;
use super::track::write_slice;
use super::{CounterValue, Flows, Name, Scope, Span, Task, Timestamp, Track, Unit};
use crate::record::field::{Fields, Number, Text, number};
use crate::record::layout::{Kind, Tag, flag};
use crate::record::scratch::StoredFields;
use crate::record::{Callsite, RecordPermit, clock, writer};

const FLOW: u8 = Tag::Flow as u8;
const FLOW_END: u8 = Tag::FlowEnd as u8;

/// One type per macro, with what that macro gives while its category is off.
pub mod form {
    #![allow(missing_docs, clippy::new_without_default)]

    use std::ops::Range;

    use crate::Timestamp;
    use crate::record::Callsite;

    macro_rules! plain_forms {
        ($($form:ident -> $result:ty = $off:expr;)*) => {$(
            pub struct $form;

            impl $form {
                #[inline(always)]
                pub fn new() -> Self {
                    Self
                }

                #[inline(always)]
                pub fn off(_: &'static Callsite) -> $result {
                    $off
                }
            }
        )*};
    }

    plain_forms! {
        Scope -> crate::Scope = crate::Scope::none();
        Span -> crate::Span = crate::Span::none();
        Frame -> () = ();
        Deferred -> Option<super::Deferred> = None;
    }

    /// In place of the time of an event that has no `at` option.
    pub struct Now;

    macro_rules! timed_forms {
        ($($form:ident),*) => {$(
            pub struct $form<W = Now>(pub(super) W);

            impl $form {
                #[inline(always)]
                pub fn new() -> Self {
                    Self(Now)
                }

                #[inline(always)]
                pub fn off(_: &'static Callsite) {}
            }
        )*};
    }

    timed_forms!(Instant, Counter, Slice);

    #[diagnostic::on_unimplemented(
        message = "`trace_slice!` needs the option `at = start..end`",
        note = "for a slice that starts now, use `trace_span!`"
    )]
    pub trait HasTimes {
        fn times(&self) -> Range<Timestamp>;
    }

    impl HasTimes for Slice<Range<Timestamp>> {
        #[inline(always)]
        fn times(&self) -> Range<Timestamp> {
            self.0.clone()
        }
    }

    pub struct Task {
        pub(crate) polls: bool,
        pub(crate) wakes: bool,
    }

    impl Task {
        #[inline(always)]
        pub fn new() -> Self {
            Self { polls: true, wakes: false }
        }

        #[inline(always)]
        pub fn off(callsite: &'static Callsite) -> crate::Task {
            crate::Task::unseen(callsite)
        }
    }

    #[diagnostic::on_unimplemented(
        message = "this macro has no `track` option",
        note = "a scope is drawn on its thread; `trace_span!` takes a track"
    )]
    pub trait OnTrack {}
    impl OnTrack for Span {}
    impl OnTrack for Task {}
    impl<W> OnTrack for Instant<W> {}
    impl<W> OnTrack for Counter<W> {}
    impl<W> OnTrack for Slice<W> {}

    #[diagnostic::on_unimplemented(message = "a counter cannot have a flow")]
    pub trait HasFlows {}
    impl HasFlows for Scope {}
    impl HasFlows for Span {}
    impl HasFlows for Task {}
    impl<W> HasFlows for Instant<W> {}
    impl<W> HasFlows for Slice<W> {}
    impl HasFlows for Frame {}
    impl HasFlows for Deferred {}

    #[diagnostic::on_unimplemented(
        message = "this event cannot have a `parent`",
        note = "scopes, spans, tasks and instants can, unless they have the option `at`"
    )]
    pub trait HasParent {}
    impl HasParent for Scope {}
    impl HasParent for Span {}
    impl HasParent for Task {}
    impl HasParent for Instant {}
}

/// The ways to capture an argument.
///
/// They are not methods of [`Event`], whose `impl Fields` would name all the earlier fields again.
/// Each argument would then double the size of the event's type, and the time to compile it.
pub mod capture {
    #![allow(missing_docs)]

    use std::fmt::{Debug, Display};

    use crate::Value;
    use crate::record::field::Fields;
    use crate::record::layout::Tag;
    use crate::record::scratch::Formatted;

    /// The bound here gives the helpful error for a type that is no `Value`. The one on `fields`
    /// then ends the chain, where each later call would otherwise repeat that error.
    #[inline(always)]
    pub fn argument<V: Value + ?Sized>(value: &V) -> Checked<'_, V> {
        Checked(value)
    }

    pub struct Checked<'a, V: ?Sized>(&'a V);

    impl<V: Value + ?Sized> Checked<'_, V> {
        #[inline(always)]
        pub fn fields(self) -> impl Fields {
            self.0.capture()
        }
    }

    impl Formatted {
        #[inline(always)]
        pub fn fields(self) -> Self {
            self
        }
    }

    #[inline(always)]
    pub fn debug<V: Debug + ?Sized>(value: &V) -> Formatted {
        Formatted::new(Tag::Text, format_args!("{value:?}"))
    }

    #[inline(always)]
    pub fn display<V: Display + ?Sized>(value: &V) -> Formatted {
        Formatted::new(Tag::Text, format_args!("{value}"))
    }
}

/// An event of form `M`. The name `N` and track `T` are kept apart from the other fields `F`,
/// because a task repeats them.
pub struct Event<M, N = (), T = (), F = ()> {
    form: M,
    callsite: &'static Callsite,
    permit: RecordPermit,
    name: N,
    track: T,
    fields: F,
    lists: Lists,
    lineage: Lineage,
}

/// Which of the arguments so far are lists. It is a constant unless one can be.
#[derive(Clone, Copy, Default)]
struct Lists {
    bits: u64,
    arguments: u32,
}

impl Lists {
    /// The late argument that tells the encoder, which must not replace a list.
    #[inline(always)]
    fn note(self) -> Option<Number> {
        (self.bits != 0).then_some(number(Tag::Lists, self.bits))
    }
}

#[allow(missing_docs)]
impl<M> Event<M> {
    #[inline(always)]
    pub fn new(form: M, callsite: &'static Callsite, permit: RecordPermit) -> Self {
        Self {
            form,
            callsite,
            permit,
            name: (),
            track: (),
            fields: (),
            lists: Lists::default(),
            lineage: Lineage::default(),
        }
    }

    #[inline(always)]
    pub fn name<S: Name + ?Sized>(self, name: &S) -> Event<M, S::Captured<'_>> {
        let Self { form, callsite, permit, lists, lineage, .. } = self;
        Event {
            form,
            callsite,
            permit,
            name: name.capture(),
            track: (),
            fields: (),
            lists,
            lineage,
        }
    }
}

#[allow(missing_docs)]
impl<M, N, F> Event<M, N, (), F> {
    #[inline(always)]
    pub fn track(self, track: &Track) -> Event<M, N, &Track, F>
    where
        M: form::OnTrack,
    {
        let Self { form, callsite, permit, name, fields, lists, lineage, .. } = self;
        Event { form, callsite, permit, name, track, fields, lists, lineage }
    }
}

#[allow(missing_docs)]
impl<M, N, T, F> Event<M, N, T, F> {
    #[inline(always)]
    fn with<G>(self, more: G) -> Event<M, N, T, (F, G)> {
        let Self { form, callsite, permit, name, track, fields, lists, lineage } = self;
        Event { form, callsite, permit, name, track, fields: (fields, more), lists, lineage }
    }

    #[inline(always)]
    fn with_form<O>(self, form: O) -> Event<O, N, T, F> {
        let Self { callsite, permit, name, track, fields, lists, lineage, .. } = self;
        Event { form, callsite, permit, name, track, fields, lists, lineage }
    }

    #[inline(always)]
    pub fn argument<G: Fields>(mut self, value: G) -> Event<M, N, T, (F, G)> {
        self.lists.bits |=
            u64::from(value.is_list()).checked_shl(self.lists.arguments).unwrap_or(0);
        self.lists.arguments += 1;
        self.with(value)
    }

    #[inline(always)]
    pub fn flow<L: Flows + ?Sized>(self, flows: &L) -> Event<M, N, T, (F, L::Fields<'_, FLOW>)>
    where
        M: form::HasFlows,
    {
        self.with(flows.fields())
    }

    #[inline(always)]
    pub fn flow_end<L: Flows + ?Sized>(
        self,
        flows: &L,
    ) -> Event<M, N, T, (F, L::Fields<'_, FLOW_END>)>
    where
        M: form::HasFlows,
    {
        self.with(flows.fields())
    }
}

#[allow(missing_docs)]
impl<M, N: Fields, T, F> Event<M, N, T, F> {
    #[inline(always)]
    pub fn parent<P: ParentLike>(self, parent: &P) -> Event<M, N, T, (F, P::Fields)>
    where
        M: form::HasParent,
    {
        let (fields, lineage) = parent.adopt(self.permit, &self.name);
        Self { lineage, ..self }.with(fields)
    }
}

#[allow(missing_docs)]
impl<N, T, F> Event<form::Counter, N, T, F> {
    #[inline(always)]
    pub fn sample(self, value: &impl CounterValue) -> Event<form::Counter, N, T, (F, Number)> {
        self.with(value.sample())
    }

    #[inline(always)]
    pub fn at(self, time: &impl Moment) -> Event<form::Counter<Timestamp>, N, T, F> {
        self.with_form(form::Counter(time.timestamp()))
    }
}

#[allow(missing_docs)]
impl<N, T, F> Event<form::Instant, N, T, F> {
    #[inline(always)]
    pub fn at(self, time: &impl Moment) -> Event<form::Instant<Timestamp>, N, T, F> {
        self.with_form(form::Instant(time.timestamp()))
    }
}

#[allow(missing_docs)]
impl<N, T, F> Event<form::Slice, N, T, F> {
    #[inline(always)]
    pub fn at(self, times: &Range<impl Moment>) -> Event<form::Slice<Range<Timestamp>>, N, T, F> {
        self.with_form(form::Slice(Moment::timestamps(times)))
    }
}

#[allow(missing_docs)]
impl<W, N, T, F> Event<form::Counter<W>, N, T, F> {
    #[inline(always)]
    pub fn unit(self, unit: &Unit) -> Event<form::Counter<W>, (N, Text<'static>), T, F> {
        // With the name, because what chooses the track comes first in a record.
        let Self { form, callsite, permit, name, track, fields, lists, lineage } = self;
        Event { form, callsite, permit, name: (name, unit.field()), track, fields, lists, lineage }
    }
}

#[allow(missing_docs)]
impl<N, T, F> Event<form::Task, N, T, F> {
    #[inline(always)]
    pub fn polls(mut self, on: &bool) -> Self {
        self.form.polls = *on;
        self
    }

    #[inline(always)]
    pub fn wakes(mut self, on: &bool) -> Self {
        self.form.wakes = *on;
        self
    }
}

/// The type of [`Event`]'s track: `()` or `&Track`.
pub trait MaybeTrack: Copy {
    /// The track, if one was given.
    fn get(&self) -> Option<&Track>;
}

impl MaybeTrack for () {
    #[inline(always)]
    fn get(&self) -> Option<&Track> {
        None
    }
}

impl MaybeTrack for &Track {
    #[inline(always)]
    fn get(&self) -> Option<&Track> {
        Some(self)
    }
}

/// Records an [`Event`].
pub trait Finish {
    /// What the macro gives.
    type Result;
    /// Writes the record.
    fn finish(self) -> Self::Result;
}

impl<N: Fields, F: Fields> Finish for Event<form::Scope, N, (), F> {
    type Result = Scope;

    #[inline(always)]
    fn finish(self) -> Scope {
        let scope = Scope::begin(self.permit, (self.name, self.fields));
        self.lists.note().into_iter().for_each(|note| scope.add_late(note));
        self.lineage.0.into_iter().for_each(|trace| scope.join(trace));
        scope
    }
}

impl<N: Fields, T: MaybeTrack, F: Fields> Finish for Event<form::Span, N, T, F> {
    type Result = Span;

    #[inline(always)]
    fn finish(self) -> Span {
        let span = Span::begin(self.permit, self.track, (self.name, self.fields));
        self.lists.note().into_iter().for_each(|note| span.add_late(None, note));
        span
    }
}

impl<N: Fields, T: MaybeTrack, F: Fields> Finish for Event<form::Task, N, T, F> {
    type Result = Task;

    #[inline(always)]
    fn finish(self) -> Task {
        let mut task = Task::new(
            self.callsite,
            self.permit,
            self.form,
            self.name,
            self.track.get(),
            self.fields,
        );
        self.lineage.0.into_iter().for_each(|trace| task.join(trace));
        task
    }
}

impl<M, N: Fields, T: MaybeTrack, F: Fields> Event<M, N, T, F> {
    #[inline(always)]
    fn all_fields(&self) -> impl Fields {
        ((self.track.get().map(Track::path), &self.name), &self.fields)
    }

    #[inline(always)]
    fn record(&self, kind: Kind, flags: u16) -> bool {
        writer::event(self.permit, kind, flags, clock::ticks, self.all_fields()).is_some()
    }

    #[inline(always)]
    fn record_at(&self, kind: Kind, time: Timestamp) {
        if time >= Timestamp::LIMIT {
            return writer::count_lost_event(self.permit);
        }
        let nanos = move || time.as_boot_nanos();
        writer::event(self.permit, kind, flag::BOOT_TIME, nanos, self.all_fields());
    }
}

impl<N: Fields, T: MaybeTrack, F: Fields> Finish for Event<form::Instant, N, T, F> {
    type Result = ();

    #[inline]
    fn finish(self) {
        self.record(Kind::Instant, 0);
    }
}

impl<N: Fields, T: MaybeTrack, F: Fields> Finish for Event<form::Counter, N, T, F> {
    type Result = ();

    #[inline]
    fn finish(self) {
        self.record(Kind::Counter, 0);
    }
}

impl<N: Fields, T: MaybeTrack, F: Fields> Finish for Event<form::Instant<Timestamp>, N, T, F> {
    type Result = ();

    #[inline]
    fn finish(self) {
        self.record_at(Kind::Instant, self.form.0);
    }
}

impl<N: Fields, T: MaybeTrack, F: Fields> Finish for Event<form::Counter<Timestamp>, N, T, F> {
    type Result = ();

    #[inline]
    fn finish(self) {
        self.record_at(Kind::Counter, self.form.0);
    }
}

impl<W, N: Fields, T: MaybeTrack, F: Fields> Finish for Event<form::Slice<W>, N, T, F>
where
    form::Slice<W>: form::HasTimes,
{
    type Result = ();

    #[inline]
    fn finish(self) {
        write_slice(self.permit, form::HasTimes::times(&self.form), self.all_fields());
    }
}

impl<N: Fields, F: Fields> Finish for Event<form::Frame, N, (), F> {
    type Result = ();

    #[inline]
    fn finish(self) {
        super::frame::mark(self.callsite, self.permit, |after_gap| {
            self.record(Kind::Frame, if after_gap { flag::AFTER_GAP } else { 0 })
        });
    }
}

/// An event's name and fields, copied for a record that is written later.
pub struct Deferred {
    pub(crate) permit: RecordPermit,
    pub(crate) fields: StoredFields,
}

impl<N: Fields, F: Fields> Finish for Event<form::Deferred, N, (), F> {
    type Result = Option<Deferred>;

    #[inline]
    fn finish(self) -> Option<Deferred> {
        let mut fields = StoredFields::new();
        fields.push((self.name, self.fields));
        Some(Deferred { permit: self.permit, fields })
    }
}
