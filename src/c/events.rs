//! Instants, counters, frames, spans, flows and tracks.

use super::arguments::{self, Arg, Event, with_event};
use super::{CText, guarded, sites};
use crate::event::frame;
use crate::record::field::Fields;
use crate::record::layout::{Kind, flag};
use crate::record::registry::mirrors::Site;
use crate::record::{RecordPermit, clock, writer};
use crate::{Flow, Span, Track};

#[unsafe(no_mangle)]
extern "C" fn solco_flow_new() -> u64 {
    guarded(|| Flow::new().id())
}

#[unsafe(no_mangle)]
extern "C" fn solco_now() -> u64 {
    clock::boot_nanos()
}

#[unsafe(no_mangle)]
extern "C" fn solco_track_new(name: CText, parent: Option<&Track>) -> Option<Box<Track>> {
    guarded(|| Some(Box::new(parent.into_iter().fold(Track::new(name.lossy()?), Track::parent))))
}

#[unsafe(no_mangle)]
extern "C" fn solco_track_free(_: Option<Box<Track>>) {}

/// Records an event on the track and at the time that `args` may name.
fn record(permit: RecordPermit, kind: Kind, args: &[Arg], fields: impl Fields) {
    let fields = (arguments::track(args).map(Track::path), fields);
    match arguments::time(args) {
        None => _ = writer::event(permit, kind, 0, clock::ticks, fields),
        Some(nanos) if arguments::is_in_range(nanos) => {
            _ = writer::event(permit, kind, flag::BOOT_TIME, || nanos, fields)
        }
        Some(_) => writer::count_lost_event(permit),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_instant(site: Option<&Site>, args: *const Arg, count: usize) {
    // SAFETY: C passes so many.
    let args = unsafe { Arg::list(args, count) };
    guarded(|| {
        with_event(site, 0, args, |it| record(it.permit, Kind::Instant, args, (it.name, it.values)))
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_counter(site: Option<&Site>, args: *const Arg, count: usize) {
    // SAFETY: C passes so many.
    let args = unsafe { Arg::list(args, count) };
    guarded(|| {
        let (permit, name) = (sites::permit(site)?, arguments::name(site?, args));
        match arguments::sample(args) {
            Some(value) => {
                record(permit, Kind::Counter, args, ((name, arguments::unit(args)), value))
            }
            None => writer::count_lost_event(permit),
        }
        Some(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_frame(site: Option<&Site>, args: *const Arg, count: usize) {
    let mark = |Event { callsite, permit, name, values }: Event<'_>| {
        frame::mark(callsite, permit, |after_gap| {
            let flags = if after_gap { flag::AFTER_GAP } else { 0 };
            writer::event(permit, Kind::Frame, flags, clock::ticks, (name, values)).is_some()
        });
    };
    // SAFETY: C passes so many.
    guarded(|| with_event(site, 0, unsafe { Arg::list(args, count) }, mark));
}

/// `solco_span`.
struct OpenSpan {
    span: Span,
    /// No earlier than its start, on the boot clock.
    start: u64,
    is_given: bool,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_span_begin(
    site: Option<&Site>,
    args: *const Arg,
    count: usize,
) -> Option<Box<OpenSpan>> {
    // SAFETY: C passes so many.
    let args = unsafe { Arg::list(args, count) };
    let (track, given) = (arguments::track(args), arguments::time(args));
    let begin = |Event { permit, name, values, .. }: Event<'_>| match (given, track) {
        (Some(nanos), _) if !arguments::is_in_range(nanos) => {
            writer::count_lost_event(permit);
            Span::none()
        }
        (Some(nanos), _) => Span::begin_at(permit, nanos, (track.map(Track::path), (name, values))),
        (None, Some(track)) => Span::begin(permit, track, (name, values)),
        (None, None) => Span::begin(permit, (), (name, values)),
    };
    guarded(|| {
        with_event(site, 0, args, begin).filter(Span::is_recording).map(|span| {
            Box::new(OpenSpan {
                span,
                start: given.unwrap_or_else(clock::boot_nanos),
                is_given: given.is_some(),
            })
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_span_end(span: Option<Box<OpenSpan>>, args: *const Arg, count: usize) {
    let Some(OpenSpan { span, start, is_given }) = span.map(|span| *span) else { return };
    // SAFETY: C passes so many.
    let args = unsafe { Arg::list(args, count) };
    guarded(|| {
        args.iter().filter_map(Arg::late).for_each(|fields| span.add_late(None, fields));
        let end = arguments::time(args).filter(|nanos| arguments::is_in_range(*nanos));
        // The viewer would drop an end that comes first, and show the span as unfinished.
        if let Some(end) = end.or(is_given.then(clock::boot_nanos)) {
            span.end_at(end.max(start + 1));
        }
    });
}
