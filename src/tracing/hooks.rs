//! What the layer does at each of the subscriber's calls.

use std::num::NonZeroU64;

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, LevelFilter, Subscriber};
use tracing_log::NormalizeEvent;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::entered::{self, Slice, Stack};
use super::fields::{Initial, Typed, Update};
use super::site::LayerCallsite;
use super::span::SpanState;
use super::{Bars, Layer};
use crate::record::allocations::Uncounted;
use crate::record::layout::Kind;
use crate::record::{clock, registry, writer};

/// A subscriber that knows each `tracing` span's metadata and parent.
pub(super) trait Registry: Subscriber + for<'a> LookupSpan<'a> {}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Registry for S {}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_layer(&mut self, _: &mut S) {
        self.spans.note_installed();
    }

    /// This is the one call that tells a layer that `reload` has put it in, or back in.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.spans.note_installed();
        entered::post_doubt();
        None
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let _own = Uncounted::begin();
        let Some(site) = LayerCallsite::of(attributes.metadata()) else { return };
        let is_on = site.named.enabled().is_some();
        // A title is kept even while the category is off: bevy makes its spans once, at start-up.
        if !is_on && site.title.is_none() {
            return;
        }
        let span = id.into_u64();
        let parent = is_on.then(|| self.parent_of(id, attributes, &context)).flatten();
        if site.fields == 0 {
            self.spans.lock(span).insert(span, || SpanState::new(site)).set_parent(parent);
        } else {
            let mut initial = Initial::new(site, !is_on);
            attributes.record(&mut Typed(&mut initial));
            let mut shard = self.spans.lock(span);
            let state = shard.insert(span, || SpanState::new(site));
            state.take_values(&mut initial);
            state.set_parent(parent);
        }
        if is_on && self.bars == Bars::All {
            self.begin_nested_bar(id, &context);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let _own = Uncounted::begin();
        let Some(site) = site_if_on(id, &context) else { return };
        let mut update = Update::new(site);
        values.record(&mut Typed(&mut update));
        let open_slice = self.open_slice(id);
        self.with_state(id, &context, |state| state.record(update, open_slice));
    }

    fn on_follows_from(&self, effect: &Id, cause: &Id, context: Context<'_, S>) {
        let _own = Uncounted::begin();
        if [cause, effect].iter().any(|id| site_if_on(id, &context).is_none()) {
            return;
        }
        let (in_cause, in_effect) = (self.open_slice(cause), self.open_slice(effect));
        let started = self.with_state(cause, &context, |state| state.start_arrow(in_cause));
        if let Some((arrow, start)) = started {
            self.with_state(effect, &context, |state| state.end_arrow(arrow, start, in_effect));
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let _own = Uncounted::begin();
        match entered::with_stack(|stack| self.enter(stack, id, &context)) {
            Some(true) => self.begin_nested_bar(id, &context),
            Some(false) => {}
            // This thread could not end a slice.
            None => {
                let permit = site_if_on(id, &context).and_then(|site| site.named.enabled());
                permit.into_iter().for_each(writer::count_lost_event);
            }
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _own = Uncounted::begin();
        let span = id.into_u64();
        #[cfg(feature = "opentelemetry")]
        let is_outermost = entered::with_stack(|stack| stack.has_any_but(span)) == Some(false);
        let end = |Slice { scope, site, .. }| {
            if site.is_some() {
                let ticks = clock::ticks();
                #[cfg(feature = "opentelemetry")]
                if is_outermost {
                    super::parents::note_opentelemetry(scope);
                }
                writer::end_scope(scope, ticks);
                self.note_exit(span, ticks);
            }
        };
        match entered::with_stack(|stack| stack.exit(self.spans.key(span), end)) {
            Some(Some(())) => {}
            Some(None) => self.exit_elsewhere(span),
            None => self.note_exit(span, clock::ticks()),
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        let _own = Uncounted::begin();
        let mut shard = self.spans.lock(id.into_u64());
        let Some(state) = shard.get(id.into_u64()) else { return };
        if !state.is_plain() {
            self.close(state);
        }
        shard.remove(id.into_u64());
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if !registry::is_active() {
            return;
        }
        let _own = Uncounted::begin();
        let Some(mut site) = LayerCallsite::of(event.metadata()) else { return };
        if site.is_log
            && let Some(metadata) = event.normalized_metadata()
        {
            #[cfg(feature = "log")]
            if crate::logger::has_recorded_this_one() {
                return;
            }
            site = LayerCallsite::of_log(&metadata).unwrap_or(site);
        }
        if site.callsite(site.title.is_some()).enabled().is_none() {
            return;
        }
        let mut initial = Initial::new(site, false);
        event.record(&mut Typed(&mut initial));
        if let Some(permit) = site.callsite(initial.has_title).enabled() {
            entered::with_stack(|stack| self.settle_doubt(stack, &context));
            let fields = (site.level(), &initial.values);
            writer::event(permit, Kind::Instant, site.log_level.flags(), clock::ticks, fields);
        }
    }
}

impl Layer {
    /// Calls `work` with a `tracing` span's state. One that was made while its category was off
    /// gets it here, without its fields, once the category is on.
    #[inline(always)]
    fn with_state<R>(
        &self,
        id: &Id,
        context: &Context<'_, impl Registry>,
        work: impl FnOnce(&mut SpanState) -> R,
    ) -> Option<R> {
        let mut shard = self.spans.lock(id.into_u64());
        let state = match shard.get(id.into_u64()) {
            Some(state) => state,
            None => {
                let site = site_if_on(id, context)?;
                shard.insert(id.into_u64(), || SpanState::new(site))
            }
        };
        Some(work(state))
    }

    fn open_slice(&self, id: &Id) -> Option<Slice> {
        entered::open_slice(self.spans.key(id.into_u64()))
    }

    #[inline(always)]
    fn settle_doubt(&self, stack: &mut Stack, context: &Context<'_, impl Registry>) {
        if stack.is_in_doubt() {
            let exists = |span| {
                NonZeroU64::new(span).is_some_and(|it| context.exists(&Id::from_non_zero_u64(it)))
            };
            stack.cut_closed(self.spans.layer(), &exists);
        }
    }

    /// Begins a slice, and returns whether the span's bar is due.
    #[inline(always)]
    fn enter(&self, stack: &mut Stack, id: &Id, context: &Context<'_, impl Registry>) -> bool {
        let (mut slice, mut needs_bar) = (Slice::NONE, false);
        if registry::is_active() {
            self.settle_doubt(stack, context);
            self.with_state(
                id,
                context,
                #[inline(always)]
                |state| {
                    if state.site.changes_threads() {
                        // Its slice would stay open on this thread, with other tasks' slices inside.
                        state.begin_bar(None, None);
                        slice.site = Some(state.site);
                        return;
                    }
                    needs_bar = state.was_entered()
                        && (state
                            .leave_parent(|parent| stack.find(self.spans.key(parent)).is_some())
                            || self.bars != Bars::OnlyIfNeeded
                                && state.site.may_be_future
                                && state.was_entered_without_bar());
                    state.forget_parent_if(|parent| stack.find(self.spans.key(parent)).is_some());
                    slice = state.enter(stack.innermost());
                    #[cfg(feature = "opentelemetry")]
                    if stack.innermost() == 0 {
                        super::parents::note_opentelemetry(slice.scope);
                    }
                },
            );
        }
        // Also without a slice, or the exit would look like one on another thread.
        stack.push(self.spans.key(id.into_u64()), slice);
        needs_bar
    }

    /// Begins the span's bar, in its parent's if the parent is entered here: it then awaits the
    /// span's future, and did not just spawn it.
    #[inline(never)]
    fn begin_nested_bar(&self, id: &Id, context: &Context<'_, impl Registry>) {
        let may_nest = entered::with_stack(|stack| stack.has_any_but(id.into_u64())) == Some(true);
        let parent = may_nest.then(|| Some(context.span(id)?.parent()?.id())).flatten();
        let parent = parent.filter(|parent| self.open_slice(parent).is_some());
        let parent = parent
            .map(|parent| parent.into_u64())
            .and_then(|parent| Some((parent, self.spans.lock(parent).get(parent)?.bar()?.clone())));
        self.with_state(id, context, |state| state.begin_bar(parent, None));
    }

    #[inline(always)]
    fn note_exit(&self, span: u64, ticks: u64) {
        if let Some(state) = self.spans.lock(span).get(span) {
            state.note_exit(ticks);
        }
    }

    /// Deals with a guard that was held across `.await`, and has moved here with its task.
    #[cold]
    fn exit_elsewhere(&self, span: u64) {
        entered::post_end(self.spans.layer(), Some(span));
        // Otherwise the span may just have been entered before the layer was added.
        if let Some(state) = self.spans.lock(span).get(span).filter(|state| state.was_entered()) {
            state.site.note_change_of_threads();
            if state.was_entered_without_bar() {
                state.begin_bar(None, None);
            }
            state.note_exit(clock::ticks());
        }
    }

    #[inline(never)]
    fn close(&self, state: &mut SpanState) {
        // No exit tells when such a span is done with, as a future's last one does.
        if self.bars == Bars::All && !state.is_reentered() {
            let is_entered =
                |parent| entered::with_stack(|stack| stack.find(self.spans.key(parent)));
            if state.leave_parent(|parent| is_entered(parent).flatten().is_some()) {
                state.begin_bar(None, None);
            }
            state.note_exit(clock::ticks());
        }
        state.close();
    }
}

#[inline(never)]
fn site_if_on(id: &Id, context: &Context<'_, impl Registry>) -> Option<&'static LayerCallsite> {
    let site = LayerCallsite::of(registry::is_active().then(|| context.metadata(id))??)?;
    site.named.enabled().map(|_| site)
}
