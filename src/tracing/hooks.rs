//! What the layer does at each of the subscriber's calls.

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_log::NormalizeEvent;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use super::fields::{Initial, Typed, Update};
use super::site::Site;
use super::span::{SpanState, arrow};
use super::{Bars, Layer, entered};
use crate::Flow;
use crate::record::layout::{Kind, OpenScope, flag};
use crate::record::{clock, registry, writer};

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if attributes.fields().is_empty() && self.bars != Bars::All {
            return;
        }
        let site = Site::of(attributes.metadata());
        let is_on = site.named.enabled().is_some();
        // A title is kept even while the category is off: bevy makes its spans once, at start-up.
        if !is_on && site.title.is_none() {
            return;
        }
        let mut initial = Initial::new(site, !is_on);
        attributes.record(&mut Typed(&mut initial));
        let Some(span) = &context.span(id) else { return };
        span.extensions_mut().replace(SpanState::new(site, initial));
        if is_on && self.bars == Bars::All {
            begin_nested_bar(span, site);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some((span, site)) = watched(id, &context) else { return };
        let mut update = Update::new(site);
        values.record(&mut Typed(&mut update));
        let open_slice = entered::open_slice(id);
        with_state(&span, site, |state| state.record(update, open_slice));
    }

    fn on_follows_from(&self, effect: &Id, cause: &Id, context: Context<'_, S>) {
        let (Some(effect), Some(cause)) = (watched(effect, &context), watched(cause, &context))
        else {
            return;
        };
        let flow = Flow::new();
        let attach = |(span, site): (SpanRef<'_, S>, _), otherwise: fn(&mut SpanState, Flow)| {
            match entered::open_slice(&span.id()) {
                Some(scope) => writer::scope_arguments(scope, arrow(flow)),
                None => with_state(&span, site, |state| otherwise(state, flow)),
            }
        };
        attach(cause, SpanState::start_arrow);
        attach(effect, SpanState::await_arrow);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let mut scope = OpenScope::NONE;
        if registry::is_active()
            && let Some(span) = &context.span(id)
        {
            scope = self.begin_slice(span);
        }
        // Also without a slice, or the exit would look like one on another thread.
        entered::push(id, scope);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if !entered::exit(id) {
            exit_elsewhere(id, &context);
        }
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
    #[inline(always)]
    fn begin_slice<'a, S: LookupSpan<'a>>(&self, span: &SpanRef<'a, S>) -> OpenScope {
        let site = Site::of(span.metadata());
        let Some(ticket) = site.named.enabled() else { return OpenScope::NONE };
        if !entered::catch_up() {
            writer::count_lost_event(ticket);
            return OpenScope::NONE;
        }
        if site.changes_threads() {
            // Its slice would stay open on this thread, with other tasks' slices inside it.
            with_state(span, site, |state| state.begin_bar(None, None));
            return OpenScope::NONE;
        }
        let mut extensions = span.extensions_mut();
        let Some(state) = extensions.get_mut::<SpanState>() else {
            let (state, scope) = SpanState::enter_without_fields(site, ticket);
            extensions.replace(state);
            return scope;
        };
        let needs_bar = self.bars != Bars::OnlyIfNeeded && state.was_entered_without_bar();
        let scope = state.enter();
        drop(extensions);
        if needs_bar {
            begin_nested_bar(span, site);
        }
        scope
    }
}

/// The span and its site, if its category is on.
fn watched<'a, S: Subscriber + for<'b> LookupSpan<'b>>(
    id: &Id,
    context: &'a Context<'_, S>,
) -> Option<(SpanRef<'a, S>, &'static Site)> {
    let span = registry::is_active().then(|| context.span(id))??;
    let site = Site::of(span.metadata());
    site.named.enabled().map(|_| (span, site))
}

/// A span without fields, or from before the session, has no state until it needs one.
fn with_state<'a, S: LookupSpan<'a>, R>(
    span: &SpanRef<'a, S>,
    site: &'static Site,
    work: impl FnOnce(&mut SpanState) -> R,
) -> R {
    let mut extensions = span.extensions_mut();
    if let Some(state) = extensions.get_mut() {
        return work(state);
    }
    let mut state = SpanState::new(site, Initial::new(site, false));
    let result = work(&mut state);
    extensions.replace(state);
    result
}

/// Begins the span's bar, in its parent's if the parent is entered here: it then awaits the span's
/// future, and did not just spawn it.
#[inline(never)]
fn begin_nested_bar<'a, S: LookupSpan<'a>>(span: &SpanRef<'a, S>, site: &'static Site) {
    let parent = span.parent().filter(|parent| entered::open_slice(&parent.id()).is_some());
    let bar = parent.and_then(|parent| parent.extensions().get::<SpanState>()?.bar());
    with_state(span, site, |state| state.begin_bar(bar, None));
}

/// Deals with a guard that was held across `.await`, and has moved here with its task.
#[cold]
fn exit_elsewhere<S: Subscriber + for<'a> LookupSpan<'a>>(id: &Id, context: &Context<'_, S>) {
    entered::post_exit(id);
    if let Some((span, site)) = watched(id, context) {
        site.note_change_of_threads();
        with_state(&span, site, |state| {
            if state.was_entered_without_bar() {
                state.begin_bar(None, None);
            }
        });
    }
}
