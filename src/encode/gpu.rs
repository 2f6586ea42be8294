//! GPU records: an issue is an instant on its thread, and a stage is a `GpuRenderStageEvent`.
//!
//! The arrow between them is a flow, which cannot end on a stage. So it ends on an instant at the
//! stage's start, on the queue's track. Perfetto's `GpuCorrelation` could point at the stage itself,
//! but viewers before v55 would then draw no arrow, and with both the later ones draw two.

use std::collections::{HashMap, HashSet};

use solco_format::field::{gpu_info, gpu_render_stage_event, trace, trace_packet, track_event};
use solco_format::hash::hash;
use solco_format::proto::track_event::Type;
use solco_format::proto::{
    InternedData, InternedGpuRenderStageSpecification, InternedGraphicsContext,
};
use solco_format::vocabulary;

use super::catalog::SiteInfo;
use super::own_keys::OwnKey;
use super::sequence::Time;
use super::wire::Packets;
use super::{RingEncoder, annotations};
use crate::record::layout::{GpuTiming, Label as FieldLabel, Tag};
use crate::record::reader::{FieldReader, Record};

/// A sequence that has interned this many stages or queues forgets them, and interns them again.
const MAX_REMEMBERED: usize = 4096;

/// What a sequence has been told about GPUs.
#[derive(Default)]
pub(super) struct Interned {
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
        let (identity, time) = (self.identify(site, record), self.on_thread(time));
        let clock = self.context.clock;
        self.event(time, Type::Instant, None, |out| {
            identity.write(out);
            annotations::write(out, record.fields, &site.keys, site.own_keys, clock);
            out.fixed64(track_event::FLOW_IDS, id);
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
        let [api, work, has_arrow, gpu_id] = id.label.extra().to_le_bytes();

        let (queue, context) = self.intern_queue(record, track.uuid, api, gpu_id);
        let stage = self.intern_stage(site, record, work);
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(trace_packet::GPU_RENDER_STAGE_EVENT, |out| {
                out.uint(gpu_render_stage_event::EVENT_ID, id.number());
                out.uint(gpu_render_stage_event::DURATION, timing.duration);
                out.uint(gpu_render_stage_event::CONTEXT, context);
                out.uint(gpu_render_stage_event::GPU_ID, gpu_id.into());
                out.uint(gpu_render_stage_event::HW_QUEUE_IID, queue);
                out.uint(gpu_render_stage_event::STAGE_IID, stage);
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
                out.fixed64(track_event::TERMINATING_FLOW_IDS, id.number());
            });
        }
        let end = Time::Absolute(time.nanos().saturating_add(timing.duration));
        self.gpu_counter(track.uuid, "GPU busy time", end, timing.busy);
        self.gpu_counter(track.uuid, "GPU alignment error", time, timing.new_bound);
    }

    /// Like the queue's other counters, it has no category and is no event of its own.
    pub(super) fn gpu_sample(&mut self, site: &SiteInfo, record: &Record<'_>, time: Time) {
        let queue = self.named_track(record).map(|track| track.uuid);
        let track = self.counter_track(queue, None, &site.name_of(record), record.field(Tag::Unit));
        self.counter_sample(track, record, time);
    }

    fn gpu_counter(&mut self, queue: u64, name: &str, time: Time, nanos: Option<u64>) {
        let Some(nanos) = nanos else { return };
        let nanoseconds = [FieldLabel::new(Tag::Unit, false, 0, 1).0.to_ne_bytes()];
        let track = self.counter_track(Some(queue), None, name, FieldReader(&nanoseconds).next());
        self.event(time, Type::Counter, Some(track), |out| {
            out.uint(track_event::COUNTER_VALUE, nanos)
        });
    }

    /// The iids of the queue and of its GPU's context. The record's track path names both.
    fn intern_queue(&mut self, record: &Record<'_>, uuid: u64, api: u8, gpu_id: u8) -> (u64, u64) {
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
            self.name_gpu(gpu_id, &gpu);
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

    /// The viewer takes a GPU's place in the list as its id, and keeps the name of one that has none.
    fn name_gpu(&mut self, id: u8, name: &str) {
        // A daemon's trace may have the system's own list, which this must not rename.
        if self.options.first_sequence_id.is_none() {
            return;
        }
        self.out.message(trace::PACKET, |out| {
            self.sequence.sign(out);
            out.message(trace_packet::GPU_INFO, |out| {
                (0..id).for_each(|_| out.message(gpu_info::GPUS, |_| {}));
                out.message(gpu_info::GPUS, |out| out.bytes(gpu_info::gpu::NAME, name));
            });
        });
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
    out.message(gpu_render_stage_event::EXTRA_DATA, |out| {
        out.bytes(gpu_render_stage_event::extra_data::NAME, name);
        out.bytes(gpu_render_stage_event::extra_data::VALUE, value);
    });
}

/// A render stage's arguments can only be text.
fn write_arguments(out: &mut Packets, site: &SiteInfo, mut fields: FieldReader<'_>) {
    let (mut keys, mut own_key) = (site.keys.iter(), None);
    while let Some(field) = fields.next() {
        if field.tag == Tag::Key {
            let is_taken = site.keys.iter().any(|key| key.text.as_bytes() == field.bytes());
            own_key = Some(format!(
                "{}{}",
                if is_taken { vocabulary::OWN_PREFIX } else { "" },
                field.text()
            ));
        } else if let Some(value) = annotations::show(field, &mut fields, 0) {
            match own_key.take() {
                Some(key) => write_extra(out, &key, &value),
                None => write_extra(out, keys.next().map_or("value", |key| &key.text), &value),
            }
        }
    }
}
