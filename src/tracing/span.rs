//! What the layer keeps with a `tracing` span, until that closes.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::arrow::{Arrow, Waiting};
use super::bar::Bar;
use super::entered::Slice;
use super::fields::{Initial, InitialValues, Late, Update};
use super::site::{Cut, LayerCallsite};
use crate::event::context::ambient;
use crate::event::parent::Place;
use crate::event::span::ticks_after;
use crate::event::task;
use crate::record::field::{Fields, Number, Text, number};
use crate::record::layout::{Group, Kind, OpenScope, Tag, flag};
use crate::record::scratch::StoredFields;
use crate::record::source::Sweep;
use crate::record::traces::Trace;
use crate::record::{RecordPermit, clock, ids, writer};

pub(super) struct SpanState {
    pub site: &'static LayerCallsite,
    /// Ties the span's slices to its bar. `tracing` reuses its own ids.
    id: u64,
    initial: InitialValues,
    has_title: bool,
    /// The session that `first_entry`, `has_begun_bar` and the bar are about.
    generation: u32,
    first_entry: Option<NonZeroU64>,
    /// The `tracing` span and the traced task that it was last entered in, or 0.
    pub entered_in: u64,
    task: u64,
    /// The start of its latest slice, for children that name it as their parent.
    pub last_entry: Place,
    /// Its nearest recorded ancestor and where that was, until its first slice has drawn the arrow.
    parent: Option<(u64, Place)>,
    /// The W3C trace that it was made in.
    pub trace: Option<Trace>,
    /// Where its bar ends. The close comes too late: it waits for the span's children to close.
    last_use: u64,
    is_reentered: bool,
    /// Set even if the begin is lost, so that the loss counts once.
    has_begun_bar: bool,
    bar: Option<Bar>,
    extras: Option<Box<Extras>>,
}

/// What a span or a future that is only entered and closed never needs.
struct Extras {
    /// A `Name` field that was recorded later, or empty.
    title: StoredFields,
    late: Late,
    /// Whether `late` has a value that no slice has shown.
    has_unshown_values: bool,
    /// Arrows that end, and arrows that start, at the next slice.
    heads: Waiting,
    tails: Waiting,
    /// Arrows that start at the bar, and are written with its end.
    bar_tails: StoredFields,
    /// The start of a bar that was cut, and so of the one that replaces it.
    cut_bar_start: Option<u64>,
}

impl SpanState {
    #[inline(always)]
    pub fn new(site: &'static LayerCallsite) -> Self {
        Self {
            site,
            id: ids::next(),
            initial: InitialValues::new(),
            has_title: false,
            generation: 0,
            first_entry: None,
            entered_in: 0,
            task: 0,
            last_entry: Place::default(),
            parent: None,
            trace: ambient::known_or_served(),
            last_use: 0,
            is_reentered: false,
            has_begun_bar: false,
            bar: None,
            extras: None,
        }
    }

    #[inline(always)]
    pub fn take_values(&mut self, initial: &mut Initial) {
        self.initial.take_from(&mut initial.values);
        self.has_title = initial.has_title;
    }

    #[inline]
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_with(|| {
            Box::new(Extras {
                title: StoredFields::new(),
                late: Late::default(),
                has_unshown_values: false,
                heads: Waiting::default(),
                tails: Waiting::default(),
                bar_tails: StoredFields::new(),
                cut_bar_start: None,
            })
        })
    }

    /// A permit, if the span's category is on. Forgets what an earlier session saw.
    #[inline]
    fn permit(&mut self) -> Option<RecordPermit> {
        let permit = self.site.callsite(self.has_title).enabled()?;
        if self.generation != permit.generation() {
            // 0 is a span that no session has seen.
            if std::mem::replace(&mut self.generation, permit.generation()) != 0 {
                self.forget_session();
            }
        }
        Some(permit)
    }

    #[cold]
    fn forget_session(&mut self) {
        (self.first_entry, self.is_reentered, self.has_begun_bar, self.bar) =
            (None, false, false, None);
        if let Some(extras) = &mut self.extras {
            (extras.cut_bar_start, extras.bar_tails) = (None, StoredFields::new());
            (extras.heads, extras.tails) = Default::default();
        }
    }

    #[inline]
    fn first_fields(&self) -> impl Fields {
        ((self.site.level(), number(Tag::Unsigned, self.id)), &self.initial)
    }

    /// The first name and the last value of a key are the ones that count.
    fn all_fields(&self) -> impl Fields {
        let extras = self.extras.as_deref();
        ((extras.map(|it| &it.title), self.first_fields()), extras.map(|it| &it.late))
    }

    /// Whether this session has seen the span entered, and has no bar for it.
    #[inline]
    pub fn was_entered_without_bar(&mut self) -> bool {
        self.permit().is_some() && self.first_entry.is_some() && !self.has_begun_bar
    }

    /// Whether this layer has recorded an entry of the span.
    pub fn was_entered(&self) -> bool {
        self.first_entry.is_some() || self.has_begun_bar
    }

    /// Whether `close` has nothing to do.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.extras.is_none() && self.bar.is_none()
    }

    pub fn is_reentered(&self) -> bool {
        self.is_reentered
    }

    /// The ticks of its only entry, if that was long ago and no slice shows that it is still open.
    pub fn overdue_since(&mut self, sweep: &Sweep<'_>) -> Option<u64> {
        let start = self.first_entry?.get();
        let is_hidden = self.site.may_be_future && !sweep.on_threads.contains(&self.id);
        (start < sweep.before && is_hidden && self.was_entered_without_bar()).then_some(start)
    }

    #[inline]
    pub fn bar(&self) -> Option<&Bar> {
        self.bar.as_ref()
    }

    #[inline(always)]
    pub fn set_parent(&mut self, parent: Option<(u64, Place)>) {
        self.parent = parent;
    }

    /// A slice that nests in its parent's needs no arrow.
    #[inline(always)]
    pub fn forget_parent_if(&mut self, is_entered_here: impl FnOnce(u64) -> bool) {
        self.parent.take_if(|(parent, _)| is_entered_here(*parent));
    }

    /// The trace that begins with it.
    pub fn own_trace(&self) -> Trace {
        Trace::beginning_at(self.id)
    }

    /// Its `Name` field, if it has one.
    fn title(&self) -> Option<Text<'_>> {
        self.extras.as_ref().and_then(|extras| extras.title.name()).or(self.initial.name())
    }

    /// Begins a slice on this thread.
    #[inline(always)]
    pub fn enter(&mut self, entered_in: u64) -> Slice {
        let site = Some(self.site);
        (self.entered_in, self.task) = (entered_in, task::current_id());
        let Some(permit) = self.permit() else { return Slice { site, ..Slice::NONE } };
        let (scope, start) = match self.extras.as_deref() {
            Some(extras) if extras.add_to_slices() => self.begin_with_extras(permit),
            _ if self.parent.is_some() => self.begin_with_arrow(permit),
            _ => writer::begin_scope(permit, flag::LOCATED, self.first_fields()),
        };
        if scope.is_recorded() {
            self.last_entry = Place::at(|| start + clock::TICKS_APART);
        }
        match self.first_entry {
            // The start is 0 if the slice was lost.
            None => self.first_entry = NonZeroU64::new(start),
            Some(_) => self.is_reentered = true,
        }
        Slice { scope, start, site }
    }

    fn start_parents_arrow(&mut self, permit: RecordPermit) -> Option<Number> {
        self.parent.take()?.1.start_arrow(permit, flag::LOCATED, self.title())
    }

    #[inline(never)]
    fn begin_with_arrow(&mut self, permit: RecordPermit) -> (OpenScope, u64) {
        let arrow = self.start_parents_arrow(permit);
        writer::begin_scope(permit, flag::LOCATED, (self.first_fields(), arrow))
    }

    #[inline(never)]
    fn begin_with_extras(&mut self, permit: RecordPermit) -> (OpenScope, u64) {
        let heads = self.extras().heads.draw_tails();
        let arrow = self.start_parents_arrow(permit);
        let fields = (self.all_fields(), (heads, arrow));
        let (scope, start) = writer::begin_scope(permit, flag::LOCATED, fields);
        if scope.is_recorded() {
            let extras = self.extras();
            (extras.heads, extras.has_unshown_values) = (Waiting::default(), false);
            extras.tails.take_tails().for_each(|tail| writer::scope_arguments(scope, tail));
        }
        (scope, start)
    }

    /// Makes the bar, if there is one, last until `ticks`.
    #[inline]
    pub fn note_exit(&mut self, ticks: u64) {
        self.last_use = self.last_use.max(ticks);
    }

    /// Makes a bar that has yet to begin last until now.
    fn note_use(&mut self) {
        if !self.has_begun_bar {
            self.last_use = clock::ticks();
        }
    }

    /// Begins the bar, at the first entry or else now, unless it has begun. It may nest in the bar
    /// of the span `parent`.
    pub fn begin_bar(&mut self, parent: Option<(u64, Bar)>, tail: Option<Number>) {
        let (Some(permit), Some(named)) = (self.permit(), self.site.named.enabled()) else {
            return;
        };
        if !std::mem::replace(&mut self.has_begun_bar, true) {
            let group = Group::new(named.callsite(), Group::SHARED_LANE);
            let start = self
                .extras
                .as_ref()
                .and_then(|it| it.cut_bar_start)
                .or(self.first_entry.map(NonZeroU64::get));
            let start = start.unwrap_or_else(clock::ticks);
            let task = if self.first_entry.is_some() { self.task } else { task::current_id() };
            self.bar = Bar::begin(
                self.site,
                permit,
                group,
                parent,
                task,
                start,
                (self.all_fields(), tail),
            );
        }
    }

    /// Cuts a nested bar whose span goes on without its parent, since the parent's bar could not
    /// end before it. Returns whether the bar must begin again, from its first start.
    #[inline]
    pub fn leave_parent(&mut self, is_in_parent: impl FnOnce(u64) -> bool) -> bool {
        let Some(bar @ &Bar { nested_in: Some(parent), .. }) = self.bar() else { return false };
        let must_leave = !is_in_parent(parent) || bar.was_cut();
        if must_leave {
            self.cut_bar();
        }
        must_leave
    }

    #[cold]
    fn cut_bar(&mut self) {
        let note = self.site.note(Cut::LeftParent);
        self.has_begun_bar = false;
        if let Some(bar) = self.bar.take() {
            self.extras().cut_bar_start = Some(bar.start);
            bar.end(self.last_use, note);
        }
    }

    /// `slice`, unless it belongs to an earlier session.
    fn current(&mut self, slice: Option<Slice>) -> Option<Slice> {
        let permit = self.permit()?;
        slice.filter(|slice| slice.scope.generation() == permit.generation())
    }

    /// Keeps values for later slices and for the bar's end, and adds them to `open_slice`.
    pub fn record(&mut self, update: Update, open_slice: Option<Slice>) {
        self.has_title |= !update.title.is_empty();
        if let Some(Slice { scope, .. }) = self.current(open_slice) {
            update.values.each().for_each(|value| writer::scope_arguments(scope, value));
        } else {
            self.note_use();
            self.extras().has_unshown_values = true;
        }
        let extras = self.extras();
        extras.late.update(update.values);
        if !update.title.is_empty() {
            extras.title = update.title;
        }
    }

    /// Starts an arrow at `open_slice`, or else at the bar, or else at the next slice. Also returns
    /// when that began, if it has.
    pub fn start_arrow(&mut self, open_slice: Option<Slice>) -> (Arc<Arrow>, Option<u64>) {
        let arrow = Arrow::new(self.site, self.id);
        if let Some(slice) = self.current(open_slice) {
            writer::scope_arguments(slice.scope, arrow.take_tail());
            return (arrow, Some(slice.start));
        }
        if self.was_entered_without_bar() {
            self.note_use();
            self.begin_bar(None, arrow.take_tail());
        } else if self.bar().is_some() {
            self.extras().bar_tails.push(arrow.take_tail());
        } else {
            self.extras().tails.push(Arc::clone(&arrow));
        }
        (arrow, self.bar().map(|bar| bar.start))
    }

    /// Ends an arrow from a slice that began at `cause_start`: in the `open` slice, or else at
    /// the next slice.
    pub fn end_arrow(&mut self, arrow: Arc<Arrow>, cause_start: Option<u64>, open: Option<Slice>) {
        match (self.current(open), cause_start) {
            (Some(slice), Some(cause)) if slice.start >= cause + clock::TICKS_APART => {
                writer::scope_arguments(slice.scope, arrow.end());
            }
            (Some(_), _) => {
                arrow.ensure_tail();
                self.write_instant(ticks_after(cause_start.unwrap_or(0)), arrow.end());
            }
            (None, _) => self.extras().heads.push(arrow),
        }
    }

    fn write_instant(&mut self, ticks: u64, heads: impl Fields) {
        if let Some(permit) = self.permit() {
            let fields = (self.all_fields(), heads);
            writer::event(permit, Kind::Instant, flag::LOCATED, || ticks, fields);
        }
    }

    /// Writes what no slice will show any more, and ends the bar at the span's last use.
    pub fn close(&mut self) {
        if self.extras.as_ref().is_some_and(|it| !it.heads.is_empty()) && self.permit().is_some() {
            let heads = self.extras().heads.draw_tails();
            self.write_instant(clock::ticks(), heads);
        }
        let has_unshown_values = self.extras.as_ref().is_some_and(|it| it.has_unshown_values);
        if self.leave_parent(|_| true) || has_unshown_values && self.was_entered_without_bar() {
            self.begin_bar(None, None);
        }
        self.end_bar(self.last_use, ());
    }

    /// Cuts the bar, because the layer will not see the span close.
    pub fn abandon(&mut self) {
        self.end_bar(clock::ticks(), self.site.note(Cut::LayerRemoved));
    }

    #[inline(always)]
    fn end_bar(&mut self, ticks: u64, note: impl Fields + Copy) {
        match (self.bar.take(), &self.extras) {
            (Some(bar), Some(extras)) => bar.end(ticks, ((&extras.late, &extras.bar_tails), note)),
            (Some(bar), None) => bar.end(ticks, note),
            (None, _) => {}
        }
    }
}

impl Extras {
    #[inline]
    fn add_to_slices(&self) -> bool {
        // A title is one of the late values.
        self.late.each().next().is_some() || !self.heads.is_empty() || !self.tails.is_empty()
    }
}
