//! What the layer keeps with a span. The registry drops it when the span closes.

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
    site: &'static Site,
    /// Ties the span's slices to its bar. `tracing` reuses its own ids.
    id: u64,
    title: Held,
    initial: Held,
    late: Late,
    /// Arrows that wait for the next slice.
    arrows: Held,
    /// Whether a value was recorded that no slice has shown.
    has_unshown_values: bool,
    /// The session that the fields below are about.
    generation: u32,
    first_entry: Option<u64>,
    /// Set even if the begin is lost, so that the loss counts once.
    has_begun_bar: bool,
    bar: Option<Arc<Bar>>,
}

/// Neither end is the terminating one: the viewer ignores that if it sorts first, as it does when
/// the arrow starts on the end of a slice.
pub(super) fn arrow(flow: Flow) -> Number {
    number(Tag::Flow, flow.id())
}

impl SpanState {
    #[inline]
    pub fn new(site: &'static Site, Initial { title, values, .. }: Initial) -> Self {
        Self {
            site,
            id: ids::next(),
            title,
            initial: values,
            late: Late::default(),
            arrows: Held::new(),
            has_unshown_values: false,
            generation: 0,
            first_entry: None,
            has_begun_bar: false,
            bar: None,
        }
    }

    /// A ticket, if the span's category is on. Forgets what an earlier session saw.
    #[inline]
    fn ticket(&mut self) -> Option<Ticket> {
        let ticket = self.site.callsite(!self.title.is_empty()).enabled()?;
        if self.generation != ticket.generation() {
            self.generation = ticket.generation();
            (self.first_entry, self.has_begun_bar, self.bar) = (None, false, None);
        }
        Some(ticket)
    }

    #[inline]
    fn fields(&self) -> impl Fields {
        let own = (self.site.level(), number(Tag::Unsigned, self.id));
        ((&self.title, own), (&self.initial, &self.late))
    }

    /// Whether this session has seen the span entered, and has no bar for it.
    #[inline]
    pub fn was_entered_without_bar(&mut self) -> bool {
        self.ticket().is_some() && self.first_entry.is_some() && !self.has_begun_bar
    }

    pub fn bar(&self) -> Option<Arc<Bar>> {
        self.bar.clone()
    }

    /// Begins a slice on this thread.
    #[inline]
    pub fn enter(&mut self) -> OpenScope {
        let Some(ticket) = self.ticket() else { return OpenScope::NONE };
        let (scope, ticks) =
            writer::begin_scope(ticket, flag::LOCATED, (self.fields(), &self.arrows));
        if scope.is_recorded() {
            self.first_entry.get_or_insert(ticks);
            (self.arrows, self.has_unshown_values) = (Held::new(), false);
        }
        scope
    }

    /// Begins the bar, at the first entry or else now, unless it has begun.
    pub fn begin_bar(&mut self, parent: Option<Arc<Bar>>, arrow: Option<Number>) {
        let (Some(ticket), Some(named)) = (self.ticket(), self.site.named.enabled()) else {
            return;
        };
        if !std::mem::replace(&mut self.has_begun_bar, true) {
            let group = Group::new(named.callsite(), Group::SHARED_LANE);
            let start = self.first_entry.unwrap_or_else(clock::ticks);
            self.bar = Bar::begin(ticket, group, parent, start, (self.fields(), arrow));
        }
    }

    /// Keeps values for later slices and for the bar's end, and adds them to `open_slice`.
    pub fn record(&mut self, update: Update, open_slice: Option<OpenScope>) {
        match open_slice {
            Some(scope) => {
                update.values.each().for_each(|value| writer::scope_arguments(scope, value));
            }
            None => self.has_unshown_values = true,
        }
        self.late.update(update.values);
        if let Some(title) = update.title {
            self.title = title;
        }
    }

    /// Starts an arrow at a span that is not entered on this thread.
    pub fn start_arrow(&mut self, flow: Flow) {
        if self.was_entered_without_bar() {
            self.begin_bar(None, Some(arrow(flow)));
        } else if let Some(bar) = &self.bar {
            bar.add_to_end(arrow(flow));
        } else {
            self.await_arrow(flow);
        }
    }

    /// Puts one end of an arrow on the next slice.
    pub fn await_arrow(&mut self, flow: Flow) {
        self.arrows.push(arrow(flow));
    }

    /// Gives the bar what no slice will show any more.
    #[inline(never)]
    fn close(&mut self) {
        if self.was_entered_without_bar() {
            self.begin_bar(None, None);
        }
        if let Some(bar) = &self.bar {
            bar.add_to_end((&self.late, &self.arrows));
        }
    }
}

impl Drop for SpanState {
    #[inline]
    fn drop(&mut self) {
        if self.bar.is_some() || self.has_unshown_values || !self.arrows.is_empty() {
            self.close();
        }
    }
}
