//! GPU records: an issue is an instant on its thread, and a stage is a `GpuRenderStageEvent`.
//!
//! The arrow between them is written twice. `GpuCorrelation` points at the stage itself, from
//! Perfetto v55 on. A flow, which every viewer draws, ends on an instant on the queue's track.

use std::collections::{HashMap, HashSet};

use super::catalog::SiteInfo;
use super::key_map::hash;
use super::own_keys::OwnKey;
use super::proto::field_descriptor_proto::{Label, Type as FieldType};
use super::proto::track_event::Type;
use super::proto::{
    DescriptorProto, ExtensionDescriptor, FieldDescriptorProto, FileDescriptorProto,
    FileDescriptorSet, InternedData, InternedGpuRenderStageSpecification, InternedGraphicsContext,
    TracePacket,
};
use super::sequence::Time;
use super::wire::Packets;
use super::wire::field::event;
use super::{RingEncoder, annotations};
use crate::record::layout::{GpuTiming, Label as FieldLabel, Tag};
use crate::record::reader::{FieldReader, Record};

/// The numbers of the fields that are written by hand.
mod number {
    pub const RENDER_STAGE_EVENT: u32 = 53;
    pub const EVENT_ID: u32 = 1;
    pub const DURATION: u32 = 2;
    pub const CONTEXT: u32 = 5;
    pub const EXTRA_DATA: u32 = 6;
    pub const QUEUE_IID: u32 = 13;
    pub const STAGE_IID: u32 = 14;
    pub const EXTRA_NAME: u32 = 1;
    pub const EXTRA_VALUE: u32 = 2;
    pub const CORRELATION: u32 = 3000;
    pub const SUBMITTED_ID: u32 = 1;
}

/// A sequence that has interned this many stages or queues forgets them, and interns them again.
const MAX_REMEMBERED: usize = 4096;

/// What a sequence has been told about GPUs.
#[derive(Default)]
pub(super) struct Interned {
    knows_correlation: bool,
    /// By the uuid of the queue's track.
    queues: HashSet<u64>,
    /// The iids of stages, by a hash of what is interned for them.
    stages: HashMap<u64, u32>,
    last_stage_iid: u32,
}

/// The viewer keeps 32 bits of an iid, and tells queues apart by it across sequences and
/// processes. So those of queues and contexts are hashes, and odd; those of stages are even.
fn global_iid(uuid: u64) -> u64 {
    uuid >> 33 | 1
}

impl RingEncoder<'_> {
    pub(super) fn gpu_issue(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time) {
        let Some(id) = record.field(Tag::GpuId).map(|id| id.number()) else { return };
        if !std::mem::replace(&mut self.sequence.gpu.knows_correlation, true) {
            let extension_descriptor = Some(correlation_descriptor());
            self.out.packet(&TracePacket { extension_descriptor, ..self.sequence.packet() });
        }
        let (identity, time) = (self.identify(site, record), self.on_thread(time));
        let clock = self.context.clock;
        self.event(time, Type::Instant, None, |out| {
            identity.write(out);
            annotations::write(out, record.fields, &site.keys, site.own_keys, clock);
            out.fixed64(event::FLOW_ID, id);
            out.message(number::CORRELATION, |out| out.uint(number::SUBMITTED_ID, id));
        });
        self.tally.written += 1;
    }

    pub(super) fn gpu_stage(
        &mut self,
        site: &SiteInfo,
        record: &Record<'_>,
        time: Time,
        is_bare: bool,
    ) {
        let parts =
            (record.field(Tag::GpuId), record.field(Tag::GpuTiming), self.named_track(record));
        let (Some(id), Some(timing), Some(track)) = parts else { return self.tally.lost += 1 };
        let timing = GpuTiming::from_words(std::array::from_fn(|index| timing.word(index)));
        let [api, work, has_arrow, _] = id.label.extra().to_le_bytes();

        let (queue, context) = self.intern_queue(record, track.uuid, api);
        let stage = self.intern_stage(site, record, work);
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(number::RENDER_STAGE_EVENT, |out| {
                out.uint(number::EVENT_ID, id.number());
                out.uint(number::DURATION, timing.duration);
                out.uint(number::CONTEXT, context);
                out.uint(number::QUEUE_IID, queue);
                out.uint(number::STAGE_IID, stage);
                write_arguments(out, site, record.fields);
                write_extra(
                    out,
                    site.own_keys.name(OwnKey::AlignmentError),
                    &timing.bound.to_string(),
                );
            });
        });
        self.tally.written += 1;
        if is_bare {
            return;
        }

        if has_arrow != 0 {
            let identity = self.identify(site, record);
            self.event(time, Type::Instant, Some(track.uuid), |out| {
                identity.write(out);
                out.fixed64(event::TERMINATING_FLOW_ID, id.number());
            });
        }
        let end = Time::Absolute(time.nanos().saturating_add(timing.duration));
        self.gpu_counter(track.uuid, "GPU busy time", end, timing.busy);
        self.gpu_counter(track.uuid, "GPU alignment error", time, timing.new_bound);
    }

    fn gpu_counter(&mut self, queue: u64, name: &str, time: Time, nanos: Option<u64>) {
        let Some(nanos) = nanos else { return };
        let nanoseconds = [FieldLabel::new(Tag::Unit, false, 0, 1).0.to_ne_bytes()];
        let track = self.counter_track(Some(queue), None, name, FieldReader(&nanoseconds).next());
        self.event(time, Type::Counter, Some(track), |out| out.uint(event::COUNTER_VALUE, nanos));
    }

    /// The iids of the queue and of its GPU's context. The record's track path names both.
    fn intern_queue(&mut self, record: &Record<'_>, uuid: u64, api: u8) -> (u64, u64) {
        let mut path = record.fields.filter(|field| field.tag == Tag::Track);
        let (gpu, queue) = (path.next(), path.next());
        let context = global_iid(hash(self.process.uuid, gpu.map_or(&[], |gpu| gpu.bytes())));
        let queues = &mut self.sequence.gpu.queues;
        if queues.len() == MAX_REMEMBERED {
            queues.clear();
        }
        if queues.insert(uuid) {
            let [gpu, queue] =
                [gpu, queue].map(|it| it.map(|name| name.text()).unwrap_or_default());
            self.intern(InternedData {
                graphics_contexts: vec![InternedGraphicsContext {
                    iid: Some(context),
                    pid: Some(self.process.pid as i32),
                    api: Some(api.into()),
                }],
                gpu_specifications: vec![InternedGpuRenderStageSpecification {
                    iid: Some(global_iid(uuid)),
                    name: Some(format!("{gpu}: {queue}")),
                    ..Default::default()
                }],
                ..Default::default()
            });
        }
        (global_iid(uuid), context)
    }

    fn intern_stage(&mut self, site: &SiteInfo, record: &Record<'_>, work: u8) -> u64 {
        let name = record.field(Tag::Name);
        let seed = u64::from(site.id) << 8 | u64::from(work);
        let key = hash(seed, name.map_or(&[], |name| name.bytes()));
        let interned = &mut self.sequence.gpu;
        if let Some(iid) = interned.stages.get(&key) {
            return (*iid).into();
        }
        if interned.stages.len() == MAX_REMEMBERED {
            interned.stages.clear();
        }
        let iid = interned.last_stage_iid.wrapping_add(2);
        interned.last_stage_iid = iid;
        interned.stages.insert(key, iid);
        self.intern(InternedData {
            gpu_specifications: vec![InternedGpuRenderStageSpecification {
                iid: Some(iid.into()),
                name: Some(name.map_or(site.title().into(), |name| name.text()).into_owned()),
                // A render stage has no category of solco's kind.
                description: Some(site.category.text.clone()),
                category: Some(work.into()),
            }],
            ..Default::default()
        });
        iid.into()
    }
}

fn write_extra(out: &mut Packets, name: &str, value: &str) {
    out.message(number::EXTRA_DATA, |out| {
        out.bytes(number::EXTRA_NAME, name);
        out.bytes(number::EXTRA_VALUE, value);
    });
}

/// A render stage's arguments can only be text.
fn write_arguments(out: &mut Packets, site: &SiteInfo, mut fields: FieldReader<'_>) {
    let mut keys = site.keys.iter();
    while let Some(field) = fields.next() {
        if let Some(value) = annotations::show(field, &mut fields, 0) {
            write_extra(out, keys.next().map_or("value", |key| &key.text), &value);
        }
    }
}

/// Declares `GpuCorrelation` exactly as Perfetto does. A viewer from before it would otherwise
/// report an error, and one that has it refuses any other declaration.
#[cold]
fn correlation_descriptor() -> ExtensionDescriptor {
    let field = |name: &str, number: u32, label: Label, kind: FieldType| FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number as i32),
        label: Some(label.into()),
        r#type: Some(kind.into()),
        ..Default::default()
    };
    let ids = |name, number| field(name, number, Label::Repeated, FieldType::Uint64);
    let correlation = DescriptorProto {
        name: Some("GpuCorrelation".into()),
        field: vec![
            ids("render_stage_submission_event_ids", number::SUBMITTED_ID),
            ids("render_stage_wait_event_ids", 2),
        ],
        extension: Vec::new(),
    };
    let holder = DescriptorProto {
        name: Some("GpuTrackEvent".into()),
        field: Vec::new(),
        extension: vec![FieldDescriptorProto {
            extendee: Some(".perfetto.protos.TrackEvent".into()),
            type_name: Some(".perfetto.protos.GpuCorrelation".into()),
            ..field("gpu_correlation", number::CORRELATION, Label::Optional, FieldType::Message)
        }],
    };
    let file = FileDescriptorProto {
        name: Some("protos/perfetto/trace/gpu/gpu_track_event.proto".into()),
        package: Some("perfetto.protos".into()),
        message_type: vec![correlation, holder],
    };
    ExtensionDescriptor { extension_set: Some(FileDescriptorSet { file: vec![file] }) }
}
