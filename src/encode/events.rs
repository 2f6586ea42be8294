//! The general path: any one record.

use super::catalog::Site;
use super::interning::{Identity, slot};
use super::proto::trace_stats::BufferStats;
use super::proto::track_event::Type;
use super::proto::{TracePacket, TraceStats};
use super::sequence::Time;
use super::wire::Packets;
use super::wire::field::{event, packet};
use super::{Pen, annotations};
use crate::record::layout::{Group, Kind, Tag, flag};
use crate::record::reader::Record;

impl Pen<'_> {
    #[inline]
    pub(super) fn record(&mut self, record: Record<'_>, position: u64) {
        match record.header.kind() {
            Some(Kind::ThreadStart) => self.thread_start(&record),
            Some(Kind::ThreadEnd) => self.thread_end(),
            Some(Kind::ScopeEnd) => self.scope_end(record.header.scope(), record.time),
            Some(Kind::ScopeArgs) => self.scope_arguments(&record),
            Some(Kind::Wait) => self.wait(&record),
            Some(Kind::Callsite) | None => {}
            Some(kind) => self.record_of_callsite(kind, &record, position),
        }
    }

    #[inline]
    fn record_of_callsite(&mut self, kind: Kind, record: &Record<'_>, position: u64) {
        let Some(site) = self.context.catalog.site(record.header.callsite()) else {
            self.tally.lost += u64::from(kind != Kind::SpanEnd);
            return;
        };
        if let Some(wanted) = &self.options.filter
            && !self.sequence.sites.contains(slot(site.id, 0))
            && !wanted(&site.category.text)
        {
            if kind == Kind::GpuStage && self.bare_stages.is_some_and(|it| it(&site.category.text))
            {
                let time = self.time_of(record);
                self.open_sequence(time);
                self.gpu_stage(site, record, time, true);
            }
            return;
        }
        let time = self.time_of(record);
        self.open_sequence(time);
        match kind {
            Kind::ScopeBegin => self.scope_begin(site, record, time, position),
            Kind::Instant => self.instant(site, record, time),
            Kind::Counter => self.counter(site, record, time),
            Kind::Frame => self.frame(site, record, time),
            Kind::SpanBegin => self.span_begin(site, record, time),
            Kind::SpanEnd => self.span_end(record, time),
            Kind::GpuIssue => self.gpu_issue(site, record, time),
            Kind::GpuStage => self.gpu_stage(site, record, time, false),
            _ => {}
        }
    }

    /// Writes a TrackEvent on `track`, or else on the sequence's own.
    #[inline(always)]
    pub(super) fn event(
        &mut self,
        time: Time,
        kind: Type,
        track: Option<u64>,
        body: impl FnOnce(&mut Packets),
    ) {
        self.open_sequence(time);
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(packet::TRACK_EVENT, |out| {
                out.uint(event::TYPE, kind as u64);
                if let Some(uuid) = track {
                    out.uint(event::TRACK_UUID, uuid);
                }
                body(out);
            });
        });
    }

    /// Writes a begin or an instant with all of `record`'s arguments, and counts it.
    pub(super) fn named_event(
        &mut self,
        time: Time,
        kind: Type,
        track: Option<u64>,
        identity: &Identity<'_>,
        site: &Site,
        record: &Record<'_>,
    ) {
        let clock = self.context.clock;
        self.event(time, kind, track, |out| {
            identity.write(out);
            annotations::write(out, record.fields, &site.keys, clock);
        });
        self.tally.written += 1;
    }

    fn instant(&mut self, site: &Site, record: &Record<'_>, time: Time) {
        let identity = self.identify(site, record);
        let track = self.named_track(record).map(|track| track.uuid);
        let time = if track.is_none() { self.on_thread(time) } else { time };
        self.named_event(time, Type::Instant, track, &identity, site, record);
    }

    fn counter(&mut self, site: &Site, record: &Record<'_>, time: Time) {
        let parent = self.named_track(record).map(|track| track.uuid);
        let track = self.counter_track(parent, &site.name_of(record), record.field(Tag::Unit));
        self.event(time, Type::Counter, Some(track), |out| {
            for field in record.fields {
                match (field.tag, field.number()) {
                    (Tag::Unsigned, huge) if huge > i64::MAX as u64 => {
                        out.fixed64(event::DOUBLE_COUNTER_VALUE, (huge as f64).to_bits());
                    }
                    (Tag::Unsigned | Tag::Signed, value) => out.uint(event::COUNTER_VALUE, value),
                    (Tag::Float, bits) => out.fixed64(event::DOUBLE_COUNTER_VALUE, bits),
                    _ => {}
                }
            }
        });
        self.tally.written += 1;
    }

    /// The viewer ignores the first mark's end, so marks need no state and may come from any
    /// thread.
    fn frame(&mut self, site: &Site, record: &Record<'_>, time: Time) {
        let identity = self.identify(site, record);
        let track = Some(self.frame_track(&site.name_of(record)));
        self.event(time, Type::SliceEnd, track, |out| {
            if record.header.has(flag::AFTER_GAP) {
                annotations::write_note(
                    out,
                    "gap",
                    "marks were not recorded; this may be several frames",
                );
            }
        });
        self.named_event(time, Type::SliceBegin, track, &identity, site, record);
    }

    fn span_begin(&mut self, site: &Site, record: &Record<'_>, time: Time) {
        let Some(place) = record.field(Tag::Place) else { return };
        let (identity, uuid) = (self.identify(site, record), self.uuid(place.number()));
        let track = self.named_track(record);
        self.span_track(uuid, track, Group(place.label.extra()), site);
        self.named_event(time, Type::SliceBegin, Some(uuid), &identity, site, record);
    }

    /// It may come before its begin in the file. The viewer sorts them by time.
    fn span_end(&mut self, record: &Record<'_>, time: Time) {
        let Some(place) = record.field(Tag::Place) else { return };
        let (uuid, clock) = (self.uuid(place.number()), self.context.clock);
        self.event(time, Type::SliceEnd, Some(uuid), |out| {
            annotations::write(out, record.fields, &[], clock)
        });
    }

    /// A counter shows when the loss was seen, and the statistics raise the viewer's warning.
    pub(super) fn losses(&mut self, total: u64) {
        let time = Time::Running(self.context.clock.latest().nanos);
        self.open_sequence(time);
        let track = self.counter_track(None, "solco: events lost", None);
        self.event(time, Type::Counter, Some(track), |out| out.uint(event::COUNTER_VALUE, total));
        // A daemon that assigns sequence ids also keeps the statistics to itself.
        if self.options.first_sequence_id.is_some() {
            self.loss_statistics(total);
        }
    }

    pub(super) fn loss_statistics(&mut self, total: u64) {
        let buffer_stats = vec![BufferStats { trace_writer_packet_loss: Some(total) }];
        self.out.packet(&TracePacket {
            trace_stats: Some(TraceStats { buffer_stats }),
            ..self.sequence.packet()
        });
    }

    pub(super) fn note(&mut self, text: &str, nanos: u64) {
        self.event(Time::Absolute(nanos), Type::Instant, None, |out| {
            out.bytes(event::CATEGORY, "solco");
            out.bytes(event::NAME, text);
        });
    }
}
