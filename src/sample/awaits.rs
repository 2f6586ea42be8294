//! The waits of tasks: the collector unwinds them, and the symbol thread writes each as a span in its task.

use std::collections::{HashMap, HashSet};
use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::code::Awaited;
use solco_format::vocabulary::{category, key, prefix};
use solco_stacks::symbols::Symbols;
use solco_stacks::targets::Targets;
use solco_stacks::unwind::{
    FRAME_POINTER, KnownRegisters, NO_REGISTERS, PROGRAM_COUNTER, STACK_POINTER, Stack,
};

use super::code_table::CodeTable;
use super::symbolizer::callsite;
use crate::clock;
use crate::event::span::track_id;
use crate::event::task::awaits::{self, Awakener, Begin, End, LEAST_NANOS, Notice, Probe};
use crate::os::procfs::ThreadId;
use crate::os::sampling::own_frames::FrameCopy;
use crate::record::field::{number, text};
use crate::record::layout::{Group, Header, Kind, Tag, flag};
use crate::record::recorder::Recorder;

/// Every wait of this length is written, while no more than about one comes in `NANOS_FOR_EACH`.
const USUAL_LEAST_NANOS: u64 = 500_000;
const NANOS_FOR_EACH: u64 = 1_000_000;
/// A wait that has lasted so long is written before it ends.
const LONG_WAIT_NANOS: u64 = 100_000_000;
/// At a time, so that a crowd of idle tasks leaves room for other samples.
const MAX_LONG_WAITS: usize = 2000;
/// Those of the copying and of the waker's clone.
const OWN_FRAMES: usize = 2;

/// A notice, with the stacks of its begin.
pub(super) struct Await {
    notice: Notice,
    stacks: Vec<Stack>,
}

pub(super) struct AwaitSampler {
    probes: Vec<Weak<Probe>>,
    /// The ids of the spans that have not ended.
    open: HashSet<u64>,
    /// The boot time of the last look at the probes, and how many waits have ended since.
    looked_at: u64,
    ended: u64,
    pub found: Vec<Await>,
}

fn registers_of(copy: &FrameCopy) -> KnownRegisters {
    let mut registers = NO_REGISTERS;
    registers[PROGRAM_COUNTER] = Some(copy.program_counter);
    registers[STACK_POINTER] = Some(copy.stack_pointer);
    registers[FRAME_POINTER] = Some(copy.frame_pointer);
    registers
}

impl AwaitSampler {
    pub fn start(recorder: &Recorder) -> Self {
        LEAST_NANOS.store(USUAL_LEAST_NANOS, Relaxed);
        awaits::sample_for(recorder.generation);
        Self {
            probes: Vec::new(),
            open: HashSet::new(),
            looked_at: clock::boot_nanos(),
            ended: 0,
            found: Vec::new(),
        }
    }

    /// If it `is_urgent`, it also takes the short waits that have not ended.
    pub fn collect(&mut self, targets: &mut Targets, is_urgent: bool) {
        let (inbox, now) = (awaits::take_inbox(), clock::boot_nanos());
        let mut notices = inbox.notices;
        targets.lost += inbox.lost;
        self.probes.extend(inbox.probes);
        self.ended += notices.len() as u64 + inbox.lost;
        let passed = now - self.looked_at;
        if is_urgent || passed >= LONG_WAIT_NANOS.max(self.probes.len() as u64 * 2000) {
            if !is_urgent {
                // So the slowest calls always have their waits, however many there are.
                let load = ((self.ended * NANOS_FOR_EACH) as f64 / passed as f64).clamp(0.5, 16.0);
                let least = (LEAST_NANOS.load(Relaxed) as f64 * load) as u64;
                LEAST_NANOS.store(least.clamp(USUAL_LEAST_NANOS, LONG_WAIT_NANOS), Relaxed);
            }
            (self.looked_at, self.ended) = (now, 0);
            self.probes.retain(|probe| probe.strong_count() != 0);
            let before = now.saturating_sub(if is_urgent {
                LEAST_NANOS.load(Relaxed)
            } else {
                LONG_WAIT_NANOS
            });
            let news = self.probes.iter().filter_map(|probe| probe.upgrade()?.news(before));
            notices.extend(news.take(if is_urgent { usize::MAX } else { MAX_LONG_WAITS }));
        }
        self.unwind(notices, targets);
    }

    fn unwind(&mut self, mut notices: Vec<Notice>, targets: &mut Targets) {
        let begins = notices.iter().filter_map(|it| it.begin.as_ref());
        let copies = begins.flat_map(|it| {
            it.copies.iter().map(|copy| (it.nanos, registers_of(copy), &*copy.bytes))
        });
        let mut stacks =
            targets.own_stacks(copies, |stack| stack.frames.len() > OWN_FRAMES).into_iter();
        for mut notice in notices.drain(..) {
            let copies = notice.begin.iter_mut().flat_map(|it| std::mem::take(&mut it.copies));
            let trimmed = copies.zip(&mut stacks).map(|(copy, mut stack)| {
                stack.frames.drain(..OWN_FRAMES.min(stack.frames.len()));
                Stack { is_cut: !copy.is_whole || stack.frames.is_empty(), ..stack }
            });
            let stacks = trimmed.collect();
            match notice.end {
                None => _ = self.open.insert(notice.id),
                Some(_) if notice.begin.is_none() && !self.open.remove(&notice.id) => continue,
                Some(_) => {}
            }
            self.found.push(Await { notice, stacks });
        }
    }

    /// Ends the open waits, since nothing would tell when they do.
    pub fn finish(mut self) -> Vec<Await> {
        let end = Some(End { nanos: clock::boot_nanos(), waker: None });
        self.found.extend(
            self.open
                .drain()
                .map(|id| Await { notice: Notice { id, begin: None, end }, stacks: Vec::new() }),
        );
        std::mem::take(&mut self.found)
    }
}

impl Drop for AwaitSampler {
    fn drop(&mut self) {
        awaits::sample_for(0);
    }
}

#[derive(Default)]
pub(super) struct AwaitWriter {
    callsite: Option<u32>,
    /// By the ids of a stack's places.
    kinds: HashMap<Vec<u32>, Awaited>,
    /// The names of those that have woken a task, by tid.
    threads: HashMap<u32, Option<String>>,
}

impl AwaitWriter {
    pub fn write(
        &mut self,
        found: Await,
        table: &mut CodeTable<'_>,
        symbols: &mut Symbols,
        recorder: &Recorder,
    ) {
        let Await { notice: Notice { id, begin, end }, stacks } = found;
        let site = *self
            .callsite
            .get_or_insert_with(|| callsite(recorder, category::AWAITS, &[key::SAMPLED]));
        let header = |kind| {
            recorder.wait_for_room_in_common_ring();
            Header::new(kind, site, flag::BOOT_TIME)
        };
        if let Some(Begin { task, group, nanos, sampled_nanos, .. }) = begin {
            let mut leaves: Vec<_> = stacks
                .iter()
                .map(|stack| {
                    let places = table.ids_of(stack, symbols).0;
                    let by_stack = || {
                        Awaited::by(
                            &stack
                                .frames
                                .iter()
                                .flat_map(|it| symbols.functions_at(it))
                                .collect::<Vec<_>>(),
                        )
                    };
                    (*self.kinds.entry(places.0.clone()).or_insert_with(by_stack), places)
                })
                .collect();
            // A timer beside something else is its time limit.
            leaves.sort_by_key(|(kind, _)| *kind == Awaited::Timer);
            leaves.dedup_by_key(|(kind, _)| *kind);
            let kinds: Vec<_> = leaves.iter().map(|(kind, _)| kind.words()).collect();
            let name = format!("{}{}", prefix::AWAIT, kinds.join(" or "));
            let place = (track_id(id, group), number(Tag::Task, task));
            let values = (
                sampled_nanos.map(|it| number(Tag::Unsigned, it)),
                leaves.first().map(|(_, places)| places),
            );
            if !recorder.write_common(
                header(Kind::SpanBegin),
                nanos,
                &(place, (text(Tag::Name, &name), values)),
            ) {
                return;
            }
        }
        if let Some(End { nanos, waker }) = end {
            let waker = waker.map(|waker| match waker {
                Awakener::Task(callsite) => format!("{}{}", prefix::TASK, callsite.title()),
                Awakener::Thread(tid) => {
                    let name = || ThreadId { pid: std::process::id(), tid }.name();
                    let name = self.threads.entry(tid).or_insert_with(name);
                    name.as_ref().map_or("a thread that has ended".to_owned(), |name| {
                        format!("thread {name}")
                    })
                }
            });
            let waker =
                waker.as_deref().map(|it| (text(Tag::Key, key::WOKEN_BY), text(Tag::Text, it)));
            recorder.write_common(header(Kind::SpanEnd), nanos, &(track_id(id, Group(0)), waker));
        }
        if self.kinds.len() + self.threads.len() > 1 << 16 {
            self.kinds.clear();
            self.threads.clear();
        }
    }
}
