//! What the layer keeps with a span. It is dropped when the span closes.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::bar::Bar;
use super::fields::{Initial, Late, Update};
use super::site::Site;
use crate::Flow;
use crate::record::field::{Fields, Number, number};
use crate::record::layout::{Group, OpenScope, Tag, flag};
use crate::record::scratch::Held;
use crate::record::{Ticket, clock, ids, writer};

pub(super) struct SpanState {
    pub site: &'static Site,
    /// Ties the span's slices to its bar. `tracing` reuses its own ids.
    id: u64,
    initial: Held,
    has_title: bool,
    /// The session that `first_entry`, `has_begun_bar` and the bar are about.
    generation: u32,
    first_entry: Option<NonZeroU64>,
    /// Set even if the begin is lost, so that the loss counts once.
    has_begun_bar: bool,
    extras: Option<Box<Extras>>,
}

/// What a span that is only entered and closed never needs.
struct Extras {
    /// A `Name` field that was recorded later, or empty.
    title: Held,
    late: Late,
    /// Whether `late` has a value that no slice has shown.
    has_unshown_values: bool,
    /// Arrows that wait for the next slice.
    arrows: Held,
    bar: Option<Arc<Bar>>,
}

/// Neither end is the terminating one: the viewer ignores that if it sorts first, as it does when
/// the arrow starts on the end of a slice.
pub(super) fn arrow(flow: Flow) -> Number {
    number(Tag::Flow, flow.id())
}

impl SpanState {
    #[inline(always)]
    pub fn new(site: &'static Site, Initial { has_title, values, .. }: Initial) -> Self {
        Self {
            site,
            id: ids::next(),
            initial: values,
            has_title,
            generation: 0,
            first_entry: None,
            has_begun_bar: false,
            extras: None,
        }
    }

    #[inline(always)]
    pub fn without_fields(site: &'static Site) -> Self {
        Self::new(site, Initial::new(site, false))
    }

    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_with(|| {
            let (title, arrows, late) = (Held::new(), Held::new(), Late::default());
            Box::new(Extras { title, late, has_unshown_values: false, arrows, bar: None })
        })
    }

    /// A ticket, if the span's category is on. Forgets what an earlier session saw.
    #[inline]
    fn ticket(&mut self) -> Option<Ticket> {
        let ticket = self.site.callsite(self.has_title).enabled()?;
        if self.generation != ticket.generation() {
            self.generation = ticket.generation();
            (self.first_entry, self.has_begun_bar) = (None, false);
            if let Some(extras) = &mut self.extras {
                extras.bar = None;
            }
        }
        Some(ticket)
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
        self.ticket().is_some() && self.first_entry.is_some() && !self.has_begun_bar
    }

    pub fn bar(&self) -> Option<Arc<Bar>> {
        self.extras.as_ref()?.bar.clone()
    }

    /// Begins a slice on this thread.
    #[inline(always)]
    pub fn enter(&mut self) -> OpenScope {
        let Some(ticket) = self.ticket() else { return OpenScope::NONE };
        let (scope, ticks) = match self.extras {
            None => writer::begin_scope(ticket, flag::LOCATED, self.first_fields()),
            Some(_) => self.begin_with_extras(ticket),
        };
        // The ticks are 0 if the slice was lost.
        self.first_entry = self.first_entry.or(NonZeroU64::new(ticks));
        scope
    }

    #[inline(never)]
    fn begin_with_extras(&mut self, ticket: Ticket) -> (OpenScope, u64) {
        let arrows = self.extras.as_ref().map(|extras| &extras.arrows);
        let begun = writer::begin_scope(ticket, flag::LOCATED, (self.all_fields(), arrows));
        if let Some(extras) = self.extras.as_mut().filter(|_| begun.0.is_recorded()) {
            (extras.arrows, extras.has_unshown_values) = (Held::new(), false);
        }
        begun
    }

    /// Begins the bar, at the first entry or else now, unless it has begun.
    pub fn begin_bar(&mut self, parent: Option<Arc<Bar>>, arrow: Option<Number>) {
        let (Some(ticket), Some(named)) = (self.ticket(), self.site.named.enabled()) else {
            return;
        };
        if !std::mem::replace(&mut self.has_begun_bar, true) {
            let group = Group::new(named.callsite(), Group::SHARED_LANE);
            let start = self.first_entry.map_or_else(clock::ticks, NonZeroU64::get);
            self.extras().bar =
                Bar::begin(ticket, group, parent, start, (self.all_fields(), arrow));
        }
    }

    /// Keeps values for later slices and for the bar's end, and adds them to `open_slice`.
    pub fn record(&mut self, update: Update, open_slice: Option<OpenScope>) {
        self.has_title |= !update.title.is_empty();
        let extras = self.extras();
        match open_slice {
            Some(scope) => update.values.each().for_each(|it| writer::scope_arguments(scope, it)),
            None => extras.has_unshown_values = true,
        }
        extras.late.update(update.values);
        if !update.title.is_empty() {
            extras.title = update.title;
        }
    }

    /// Starts an arrow at a span that is not entered on this thread.
    pub fn start_arrow(&mut self, flow: Flow) {
        if self.was_entered_without_bar() {
            self.begin_bar(None, Some(arrow(flow)));
        } else if let Some(bar) = self.bar() {
            bar.add_to_end(arrow(flow));
        } else {
            self.await_arrow(flow);
        }
    }

    /// Puts one end of an arrow on the next slice.
    pub fn await_arrow(&mut self, flow: Flow) {
        self.extras().arrows.push(arrow(flow));
    }

    /// Gives the bar what no slice will show any more.
    #[inline(never)]
    fn close(&mut self) {
        let extras = self.extras();
        if (extras.has_unshown_values || !extras.arrows.is_empty())
            && self.was_entered_without_bar()
        {
            self.begin_bar(None, None);
        }
        if let Extras { bar: Some(bar), late, arrows, .. } = &*self.extras() {
            bar.add_to_end((late, arrows));
        }
    }
}

impl Drop for SpanState {
    #[inline]
    fn drop(&mut self) {
        if self.extras.is_some() {
            self.close();
        }
    }
}
