//! Unwinds the sampled allocations, and follows each block until it is freed.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::hash::mix;
use solco_format::vocabulary::category;
use solco_stacks::targets::Targets;
use solco_stacks::unwind::Stack;

use super::{HeapDump, Totals, add};
use crate::heap::watch::{
    self, SAMPLES, SAMPLES_LOST, Sample, USUAL_INTERVAL, WatchedBlock, live_bytes,
};
use crate::record::field::{number, text};
use crate::record::layout::{Header, Kind, Tag, flag};
use crate::record::recorder::Recorder;
use crate::sample::shared::SamplerStatus;
use crate::sample::symbolizer::callsite;
use crate::{HeapUse, Unit, clock};

const DUMP_NANOS: u64 = 500_000_000;
/// Past so many stacks, a new one keeps only its innermost frames. Past twice as many, none.
const MAX_WHOLE_STACKS: usize = 32 << 10;
const SHORT_STACK_FRAMES: usize = 16;

/// A sampled block that was not freed when it was last looked at, and what it stands for.
struct Block {
    block: WatchedBlock,
    stack: u32,
    bytes: u64,
    count: u64,
}

pub(in crate::sample) struct HeapLedger {
    profile: u32,
    callsite: u32,
    /// By a hash of the frames.
    stack_numbers: HashMap<u64, u32>,
    new_stacks: Vec<Stack>,
    changes: HashMap<u32, Totals>,
    blocks: Vec<Block>,
    /// The freed ones are taken out whenever there are this many.
    blocks_to_look_at: usize,
    dump_due: u64,
    /// The boot time of the last look at the live bytes, and the counter's value.
    shown: (u64, Option<u64>),
    summary: HeapUse,
}

impl HeapLedger {
    pub fn start(recorder: &Recorder) -> Self {
        live_bytes::take_peak();
        let now = clock::boot_nanos();
        Self {
            callsite: callsite(recorder, category::HEAP, &[]),
            profile: watch::start_profile(),
            stack_numbers: HashMap::new(),
            new_stacks: Vec::new(),
            changes: HashMap::new(),
            blocks: Vec::new(),
            blocks_to_look_at: 0,
            dump_due: now + DUMP_NANOS,
            shown: (now, None),
            summary: HeapUse {
                peak_bytes: 0,
                live_bytes: 0,
                samples: 0,
                samples_lost: 0,
                bytes_between_samples: USUAL_INTERVAL,
            },
        }
    }

    /// Takes in what has happened since the last call.
    pub fn collect(&mut self, targets: &mut Targets, recorder: &Recorder, status: &SamplerStatus) {
        self.show_live_bytes(recorder);
        let (samples, copies): (Vec<_>, Vec<_>) = SAMPLES.take().into_iter().unzip();
        let times = samples.iter().map(|sample| sample.nanos);
        let stacks = targets.own_stacks(
            times.zip(&copies).map(|(at, it)| (at, it.registers().map(Some), it.stack())),
            |it| !it.is_cut,
        );
        samples.into_iter().zip(stacks).for_each(|(sample, stack)| self.enter(sample, stack));
        if self.blocks.len() >= self.blocks_to_look_at {
            self.look_for_frees();
        }
        watch::start_round();
        self.summary.samples_lost = SAMPLES_LOST.load(Relaxed);
        *status.heap.lock() = Some(self.summary.clone());
    }

    /// A peak between two looks is drawn halfway between them.
    fn show_live_bytes(&mut self, recorder: &Recorder) {
        let (now, live) = (clock::boot_nanos(), live_bytes::now());
        let (peak, (then, shown)) = (live_bytes::take_peak().max(live), &mut self.shown);
        let spike = (peak > live.max(shown.unwrap_or(0))).then_some((then.midpoint(now), peak));
        for (nanos, bytes) in spike.into_iter().chain([(now, live)]) {
            let header = Header::new(Kind::Counter, self.callsite, flag::BOOT_TIME);
            let track = (text(Tag::Name, "heap: live bytes"), Unit::Bytes.field());
            if *shown != Some(bytes)
                && recorder.write_common(header, nanos, &(track, number(Tag::Unsigned, bytes)))
            {
                *shown = Some(bytes);
            }
        }
        *then = now;
        (self.summary.live_bytes, self.summary.peak_bytes) =
            (live, peak.max(self.summary.peak_bytes));
    }

    fn enter(&mut self, Sample { profile, block, nanos, size, interval }: Sample, stack: Stack) {
        if profile != self.profile {
            return;
        }
        let blocks = -1.0 / (-(size as f64) / interval as f64).exp_m1();
        // Rounded at random, so that sums come out right.
        let fraction = (mix(nanos, self.summary.samples) >> 11) as f64 / (1_u64 << 53) as f64;
        let (bytes, count) = ((blocks * size as f64).round() as u64, (blocks + fraction) as u64);
        let stack = self.number_of(stack);
        add(self.changes.entry(stack).or_default(), [bytes, 0, count, 0]);
        self.blocks.push(Block { block, stack, bytes, count });
        self.summary.samples += 1;
        self.summary.bytes_between_samples = self.summary.bytes_between_samples.max(interval);
    }

    fn number_of(&mut self, mut stack: Stack) -> u32 {
        let key = |stack: &Stack| {
            let frames = stack.frames.iter();
            frames.fold(stack.is_cut.into(), |key, it| mix(mix(key, it.module.id), it.address))
        };
        for (limit, frames) in [(MAX_WHOLE_STACKS, SHORT_STACK_FRAMES), (2 * MAX_WHOLE_STACKS, 0)] {
            if self.stack_numbers.len() >= limit && !self.stack_numbers.contains_key(&key(&stack)) {
                stack.is_cut |= stack.frames.len() > frames;
                stack.frames.truncate(frames);
            }
        }
        let next = self.stack_numbers.len() as u32;
        *self.stack_numbers.entry(key(&stack)).or_insert_with(|| {
            self.new_stacks.push(stack);
            next
        })
    }

    fn look_for_frees(&mut self) {
        for Block { stack, bytes, count, .. } in
            self.blocks.extract_if(.., |it| it.block.is_freed())
        {
            add(self.changes.entry(stack).or_default(), [0, bytes, 0, count]);
        }
        self.blocks_to_look_at = self.blocks.len() + self.blocks.len() / 4 + 1024;
    }

    /// What has changed, if a dump is due or `is_urgent`.
    pub fn dump(&mut self, is_urgent: bool) -> Option<HeapDump> {
        let nanos = clock::boot_nanos();
        if !is_urgent && nanos < self.dump_due {
            return None;
        }
        self.dump_due = nanos + DUMP_NANOS;
        self.look_for_frees();
        let (new_stacks, changes) =
            (std::mem::take(&mut self.new_stacks), self.changes.drain().collect());
        Some(HeapDump { callsite: self.callsite, nanos, new_stacks, changes, is_last: false })
    }

    pub fn finish(mut self) -> Option<HeapDump> {
        self.dump(true).map(|dump| HeapDump { is_last: true, ..dump })
    }
}

impl Drop for HeapLedger {
    fn drop(&mut self) {
        watch::stop_profile();
        drop(SAMPLES.take());
    }
}
