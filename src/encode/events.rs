//! Writes any one record, field by field. It takes what the fast path leaves, and is the reference
//! that the fast path must equal.

use solco_format::field::{
    interned_data, log_message, log_message_body, trace_packet, track_event,
};
use solco_format::proto::trace_stats::BufferStats;
use solco_format::proto::track_event::Type;
use solco_format::proto::{TracePacket, TraceStats};
use solco_format::vocabulary::counter;

use super::catalog::SiteInfo;
use super::interning::Identity;
use super::own_keys::OwnKey;
use super::sequence::Time;
use super::span_tracks::Borrowed;
use super::wire::Packets;
use super::{RingEncoder, annotations};
use crate::record::layout::{Group, Kind, Label, Tag, Word, flag};
use crate::record::reader::Record;

/// The fields of a span's end that follow its track id, less the task's id, which the begin has.
#[inline(always)]
pub(super) fn without_task_id(fields: &[Word]) -> &[Word] {
    match fields {
        [label, _, rest @ ..] if Label(u64::from_ne_bytes(*label)).is(Tag::Task) => rest,
        _ => fields,
    }
}

impl RingEncoder<'_> {
    /// The batch goes on with `rest`.
    pub(super) fn record(&mut self, record: Record<'_>, position: u64, rest: &[Word]) {
        match record.header.kind() {
            Some(Kind::ThreadStart) => self.thread_start(&record),
            Some(Kind::ThreadEnd) => self.thread_end(),
            Some(Kind::ScopeEnd) => self.scope_end(record.header.scope(), record.time),
            Some(Kind::ScopeArgs) => self.scope_arguments(&record),
            Some(Kind::Wait) => self.wait(&record),
            Some(Kind::Callsite | Kind::CodeText | Kind::CodePlace | Kind::CodeStack) => {}
            Some(Kind::Note | Kind::Skipped) | None => {}
            Some(kind) => self.record_of_callsite(kind, &record, position, rest),
        }
    }

    pub(super) fn wants(&self, site: &SiteInfo) -> bool {
        let is_known = self.sequence.sites.contains(site.id as usize);
        is_known || self.options.filter.as_ref().is_none_or(|wanted| wanted(&site.category.text))
    }

    fn record_of_callsite(
        &mut self,
        kind: Kind,
        record: &Record<'_>,
        position: u64,
        rest: &[Word],
    ) {
        let Some(site) = self.context.catalog.site(record.header.callsite()) else {
            self.tally.lost += u64::from(!matches!(kind, Kind::SpanEnd | Kind::GpuCounter));
            return;
        };
        if !self.wants(site) {
            if kind == Kind::GpuStage && self.bare_stages.is_some_and(|it| it(&site.category.text))
            {
                let time = self.time_of(record);
                self.open_sequence(time);
                self.gpu_stage(site, record, time, true);
            }
            return;
        }
        let time = match kind {
            Kind::Delegation => self.time_of_delegation(record),
            _ => self.time_of(record),
        };
        self.open_sequence(time);
        self.intern_own_keys(record.fields);
        match kind {
            Kind::ScopeBegin => self.scope_begin(site, record, time, position),
            Kind::Instant => self.instant(site, record, time),
            Kind::Delegation => self.delegation(site, record, time),
            Kind::Counter => self.counter(site, record, time),
            Kind::Frame => self.frame(site, record, time),
            Kind::SpanBegin => self.span_begin(site, record, time, rest),
            Kind::SpanEnd => self.span_end(site, record, time),
            #[cfg(feature = "stacks")]
            Kind::StackSample | Kind::ThreadState => self.sampled(record, time),
            #[cfg(feature = "stacks")]
            Kind::HeapStack => self.heap_stack(record, rest),
            Kind::GpuCounter => self.gpu_sample(site, record, time),
            Kind::GpuIssue => self.gpu_issue(site, record, time),
            Kind::GpuStage => self.gpu_stage(site, record, time, false),
            _ => {}
        }
    }

    /// Writes a TrackEvent on `track`, or else on the sequence's own.
    pub(super) fn event(
        &mut self,
        time: Time,
        kind: Type,
        track: Option<u64>,
        body: impl FnOnce(&mut Packets),
    ) {
        self.open_sequence(time);
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(trace_packet::TRACK_EVENT, |out| {
                out.uint(track_event::TYPE, kind as u64);
                if let Some(uuid) = track {
                    out.uint(track_event::TRACK_UUID, uuid);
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
        site: &SiteInfo,
        record: &Record<'_>,
    ) {
        let clock = self.context.clock;
        #[cfg(feature = "stacks")]
        let stack = record.field(Tag::Stack).map(|stack| self.intern_stack_text(stack.body));
        self.event(time, kind, track, |out| {
            identity.write(out);
            annotations::write(out, record.fields, &site.keys, site.own_keys, clock);
            #[cfg(feature = "stacks")]
            stack.inspect(|iid| super::samples::write_stack_argument(out, *iid));
        });
        self.tally.written += 1;
    }

    fn instant(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time) {
        let identity = self.identify(site, record);
        let track = self.named_track(record).map(|track| track.uuid);
        // A time that the user gave is exact, and says nothing of where the thread has got to.
        let is_in_order = track.is_none() && matches!(time, Time::Running(_));
        let time = if is_in_order { self.on_thread(time) } else { time };
        if is_in_order && record.header.log_level() != 0 && self.thread.is_some() {
            return self.log_message(time, &identity, site, record);
        }
        self.named_event(time, Type::Instant, track, &identity, site, record);
    }

    /// An instant that is also a row of the log panel. Its text must be interned, and is used once.
    fn log_message(
        &mut self,
        time: Time,
        identity: &Identity<'_>,
        site: &SiteInfo,
        record: &Record<'_>,
    ) {
        let (iid, clock) = (self.sequence.last_log.get() + 1, self.context.clock);
        self.sequence.last_log.set(iid);
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(trace_packet::TRACK_EVENT, |out| {
                out.uint(track_event::TYPE, Type::Instant as u64);
                identity.write(out);
                annotations::write(out, record.fields, &site.keys, site.own_keys, clock);
                out.message(track_event::LOG_MESSAGE, |out| {
                    out.uint(log_message::SOURCE_LOCATION_IID, site.id.into());
                    out.uint(log_message::BODY_IID, iid);
                    out.uint(log_message::PRIO, record.header.log_level().into());
                });
            });
            out.message(trace_packet::INTERNED_DATA, |out| {
                out.message(interned_data::LOG_MESSAGE_BODY, |out| {
                    out.uint(log_message_body::IID, iid);
                    out.bytes(
                        log_message_body::BODY,
                        annotations::log_row(record.fields, site).as_bytes(),
                    );
                });
            });
        });
        self.tally.written += 1;
    }

    fn counter(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time) {
        let track = self.counter_track_of(site, record);
        self.counter_sample(track, record, time);
        self.tally.written += 1;
    }

    pub(super) fn counter_sample(&mut self, track: u64, record: &Record<'_>, time: Time) {
        self.event(time, Type::Counter, Some(track), |out| {
            for field in record.fields {
                match (field.tag, field.number()) {
                    (Tag::Unsigned, huge) if huge > i64::MAX as u64 => {
                        out.fixed64(track_event::DOUBLE_COUNTER_VALUE, (huge as f64).to_bits());
                    }
                    (Tag::Unsigned | Tag::Signed, value) => {
                        out.uint(track_event::COUNTER_VALUE, value)
                    }
                    (Tag::Float, bits) => out.fixed64(track_event::DOUBLE_COUNTER_VALUE, bits),
                    _ => {}
                }
            }
        });
    }

    /// The viewer ignores the first mark's end, so marks need no state and may come from any
    /// thread.
    fn frame(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time) {
        let identity = self.identify(site, record);
        let track = Some(self.frame_track(&site.name_of(record)));
        self.event(time, Type::SliceEnd, track, |out| {
            if record.header.has(flag::AFTER_GAP) {
                annotations::write_note(
                    out,
                    site.own_keys.name(OwnKey::Gap),
                    "marks were not recorded; this may be several frames",
                );
            }
        });
        self.named_event(time, Type::SliceBegin, track, &identity, site, record);
    }

    fn span_begin(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time, rest: &[Word]) {
        let Some(track_id) = record.field(Tag::TrackId) else { return };
        let (identity, track) = (self.identify(site, record), self.named_track(record));
        let span_track = self.span_track(track, Group(track_id.label.extra()), site);
        let id = track_id.number();
        let is_in_order = matches!(time, Time::Running(nanos) if nanos >= self.sequence.nanos);
        let loan =
            is_in_order.then(|| self.spans.lend(span_track, id, rest, self.sequence)).flatten();
        let uuid = loan.map_or(self.sequence.uuid(id), |(borrowed, _)| borrowed.uuid());
        if loan.is_none() || self.sequence.tracks.insert(uuid) {
            self.describe_span(uuid, span_track);
        }
        self.named_event(time, Type::SliceBegin, Some(uuid), &identity, site, record);
    }

    /// It may come before its begin in the file. The viewer sorts them by time.
    fn span_end(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time) {
        let mut fields = record.fields;
        let Some(track_id) = fields.next().filter(|first| first.tag == Tag::TrackId) else {
            return;
        };
        let (id, clock) = (track_id.number(), self.context.clock);
        let uuid = self.spans.take_back(id).map_or(self.sequence.uuid(id), Borrowed::uuid);
        self.event(time, Type::SliceEnd, Some(uuid), |out| {
            annotations::write_late(out, without_task_id(fields.0), Some(site), clock);
        });
    }

    /// A counter shows when the loss was seen, and the statistics raise the viewer's warning.
    pub(super) fn losses(&mut self, total: u64) {
        let time = Time::Running(self.context.clock.latest().nanos);
        self.open_sequence(time);
        let track = self.counter_track(None, None, counter::EVENTS_LOST, None);
        self.event(time, Type::Counter, Some(track), |out| {
            out.uint(track_event::COUNTER_VALUE, total)
        });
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
            out.bytes(track_event::CATEGORIES, "solco");
            out.bytes(track_event::NAME, text);
        });
    }
}
