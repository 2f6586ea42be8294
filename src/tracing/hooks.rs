//! What the layer does at each of the subscriber's calls.

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_log::NormalizeEvent;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::fields::{Initial, Typed, Update};
use super::site::Site;
use super::span::{SpanState, arrow};
use super::{Bars, Layer, entered};
use crate::Flow;
use crate::record::layout::{Kind, OpenScope, flag};
use crate::record::{clock, registry, writer};

/// A subscriber that knows each span's metadata and parent.
trait Registry: Subscriber + for<'a> LookupSpan<'a> {}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Registry for S {}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let site = Site::of(attributes.metadata());
        let is_on = site.named.enabled().is_some();
        // A title is kept even while the category is off: bevy makes its spans once, at start-up.
        if !is_on && site.title.is_none() {
            return;
        }
        if site.fields == 0 {
            self.spans.lock(id).insert(id, || SpanState::without_fields(site));
        } else {
            let mut initial = Initial::new(site, !is_on);
            attributes.record(&mut Typed(&mut initial));
            self.spans.lock(id).insert(id, || SpanState::new(site, initial));
        }
        if is_on && self.bars == Bars::All {
            self.begin_nested_bar(id, &context);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(site) = site_if_on(id, &context) else { return };
        let mut update = Update::new(site);
        values.record(&mut Typed(&mut update));
        let open_slice = entered::open_slice(id);
        self.with_state(id, &context, |state| state.record(update, open_slice));
    }

    fn on_follows_from(&self, effect: &Id, cause: &Id, context: Context<'_, S>) {
        if [cause, effect].iter().any(|id| site_if_on(id, &context).is_none()) {
            return;
        }
        let flow = Flow::new();
        let attach = |id, otherwise: fn(&mut SpanState, Flow)| match entered::open_slice(id) {
            Some(scope) => writer::scope_arguments(scope, arrow(flow)),
            None => _ = self.with_state(id, &context, |state| otherwise(state, flow)),
        };
        attach(cause, SpanState::start_arrow);
        attach(effect, SpanState::await_arrow);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let (mut scope, mut needs_bar) = (OpenScope::NONE, false);
        if registry::is_active() {
            let can_end_it = entered::catch_up();
            self.with_state(id, &context, |state| {
                if !can_end_it {
                    state.site.named.enabled().inspect(|ticket| writer::count_lost_event(*ticket));
                } else if state.site.changes_threads() {
                    // Its slice would stay open on this thread, with other tasks' slices inside.
                    state.begin_bar(None, None);
                } else {
                    needs_bar = state.site.may_be_future && state.was_entered_without_bar();
                    scope = state.enter();
                }
            });
        }
        // Also without a slice, or the exit would look like one on another thread.
        entered::push(id, scope);
        if needs_bar && self.bars != Bars::OnlyIfNeeded {
            self.begin_nested_bar(id, &context);
        }
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if !entered::exit(id) {
            self.exit_elsewhere(id, &context);
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        self.spans.lock(&id).remove(&id);
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if !registry::is_active() {
            return;
        }
        let log_site = event.normalized_metadata().and_then(|metadata| Site::of_log(&metadata));
        let site = log_site.unwrap_or_else(|| Site::of(event.metadata()));
        if site.callsite(site.title.is_some()).enabled().is_none() {
            return;
        }
        let mut initial = Initial::new(site, false);
        event.record(&mut Typed(&mut initial));
        if let Some(ticket) = site.callsite(initial.has_title).enabled() {
            entered::catch_up();
            let fields = (site.level(), &initial.values);
            writer::event(ticket, Kind::Instant, flag::LOCATED, clock::ticks, fields);
        }
    }
}

impl Layer {
    /// Calls `work` with the span's state. A span that was made while its category was off gets
    /// one here, without its fields, once the category is on.
    #[inline(always)]
    fn with_state<R>(
        &self,
        id: &Id,
        context: &Context<'_, impl Registry>,
        work: impl FnOnce(&mut SpanState) -> R,
    ) -> Option<R> {
        let mut shard = self.spans.lock(id);
        let state = match shard.get(id) {
            Some(state) => state,
            None => {
                let site = site_if_on(id, context)?;
                shard.insert(id, || SpanState::without_fields(site))
            }
        };
        Some(work(state))
    }

    /// Begins the span's bar, in its parent's if the parent is entered here: it then awaits the
    /// span's future, and did not just spawn it.
    #[inline(never)]
    fn begin_nested_bar(&self, id: &Id, context: &Context<'_, impl Registry>) {
        let parent = context.span(id).and_then(|span| Some(span.parent()?.id()));
        let parent = parent.filter(|parent| entered::open_slice(parent).is_some());
        let bar = parent.and_then(|parent| self.spans.lock(&parent).get(&parent)?.bar());
        self.with_state(id, context, |state| state.begin_bar(bar, None));
    }

    /// Deals with a guard that was held across `.await`, and has moved here with its task.
    #[cold]
    fn exit_elsewhere(&self, id: &Id, context: &Context<'_, impl Registry>) {
        entered::post_exit(id);
        self.with_state(id, context, |state| {
            state.site.note_change_of_threads();
            if state.was_entered_without_bar() {
                state.begin_bar(None, None);
            }
        });
    }
}

#[inline(never)]
fn site_if_on(id: &Id, context: &Context<'_, impl Registry>) -> Option<&'static Site> {
    let site = Site::of(registry::is_active().then(|| context.metadata(id))??);
    site.named.enabled().map(|_| site)
}
