//! Finds a `tracing` span's nearest recorded ancestor, and the W3C trace that it is part of.

use tracing_core::dispatcher;
use tracing_core::span::{Attributes, Id};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::Layer;
use super::hooks::Registry;
use crate::event::parent::Place;
use crate::record::clock;
use crate::record::traces::Trace;

impl Layer {
    /// That ancestor of the new span `id` and where it is, in case the span is first entered elsewhere.
    #[inline(always)]
    pub(super) fn parent_of(
        &self,
        id: &Id,
        attributes: &Attributes<'_>,
        context: &Context<'_, impl Registry>,
    ) -> Option<(u64, Place)> {
        let parent = match attributes.parent() {
            None if attributes.is_contextual() => context.current_span().id()?.clone(),
            explicit => explicit?.clone(),
        };
        self.place_of(&parent).or_else(|| self.further_ancestor(id, context))
    }

    /// `None` unless the span has had a slice.
    #[inline]
    fn place_of(&self, id: &Id) -> Option<(u64, Place)> {
        let span = id.into_u64();
        let is_here = super::entered::with_stack(|stack| stack.innermost_recorded()) == Some(span);
        let place = if is_here {
            Place::at(clock::ticks)
        } else {
            self.spans.lock(span).get(span)?.last_entry
        };
        place.is_recorded().then_some((span, place))
    }

    /// For a span whose parent a filter has hidden, or that has not been entered.
    #[inline(never)]
    fn further_ancestor(
        &self,
        id: &Id,
        context: &Context<'_, impl Registry>,
    ) -> Option<(u64, Place)> {
        context.span(id)?.scope().skip(1).find_map(|ancestor| self.place_of(&ancestor.id()))
    }
}

/// That of the nearest span around this thread's current one that was made for a request, or else of the outermost.
pub(super) fn current_trace() -> Option<Trace> {
    dispatcher::get_default(|dispatch| {
        let (layer, registry) = (
            dispatch.downcast_ref::<Layer>()?,
            dispatch.downcast_ref::<tracing_subscriber::Registry>()?,
        );
        let mut outermost = None;
        for span in
            registry.span(dispatch.current_span().id()?)?.scope().map(|it| it.id().into_u64())
        {
            outermost = layer
                .spans
                .lock(span)
                .get(span)
                .map(|it| it.trace.unwrap_or(it.own_trace()))
                .or(outermost);
            if outermost.is_some_and(|it| it.is_given()) {
                break;
            }
        }
        outermost
    })
}

/// Gives an outermost slice OpenTelemetry's trace id. That crate's layer has set it either by the time that this one
/// hears of the entry, or until it hears of the exit, depending on their order.
#[cfg(feature = "opentelemetry")]
#[inline(never)]
pub(super) fn note_opentelemetry(scope: crate::record::layout::OpenScope) {
    if let Some(context) =
        scope.is_recorded().then(crate::TraceContext::root_of_opentelemetry).flatten()
    {
        crate::record::writer::scope_arguments(scope, context.argument());
    }
}
