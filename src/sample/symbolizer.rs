//! The symbol thread: names what the collector has found, and writes it as records.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;

use solco_format::vocabulary::{self, category, counter, key, prefix};
use solco_stacks::finding::{Finding, NamedThread, Observation};
use solco_stacks::symbols::{Symbols, only_waits};
use solco_stacks::unwind::Stack;

use super::awaits::AwaitWriter;
use super::code_table::CodeTable;
use super::heap::HeapEntries;
use super::shared::{Findings, SamplerStatus};
use crate::os::sampling::sandbox;
use crate::record::field::{Fields, Fixed, Number, number, text};
use crate::record::layout::{Group, Header, Kind, Tag, flag};
use crate::record::recorder::Recorder;
use crate::record::{Metadata, ids, registry, writer};
use crate::{Unit, clock};

const MAX_NAME_CHARACTERS: usize = 120;
/// About 64 MiB.
const MAX_HELD_WEIGHT: u64 = 4 << 20;

struct Symbolizer<'a> {
    recorder: &'a Recorder,
    status: &'a SamplerStatus,
    table: CodeTable<'a>,
    symbols: Symbols,
    /// The ids of its callsites.
    stacks: u32,
    states: u32,
    /// By tid: the id of the span of a sleep that has not ended.
    sleeps: HashMap<u32, u64>,
    /// The last value of each of its counters.
    shown: HashMap<String, u64>,
    /// Samples of other processes that wait for a JIT's names, and their weight. The JVM gives those only as it exits.
    held: Vec<Finding>,
    held_weight: u64,
}

pub(super) fn callsite(
    recorder: &Recorder,
    category: &'static str,
    keys: &'static [&'static str],
) -> u32 {
    let metadata =
        Metadata { category, name: "", keys, file: file!(), line: line!(), module: module_path!() };
    registry::without_forks(|| recorder.table.add(&metadata))
}

fn identity(thread: &NamedThread, extra: u32) -> impl Fields {
    let body = [u64::from(thread.id.tid) << 32 | u64::from(thread.id.pid)];
    let process = thread.process.as_deref().map(|name| text(Tag::Text, name));
    (Fixed { tag: Tag::Thread, extra, body }, (text(Tag::Name, &thread.name), process))
}

fn track_name(thread: &NamedThread) -> String {
    format!("{} {}", thread.name, thread.id.tid)
}

fn path<'a>(group: &'a str, own: &'a str) -> impl Fields + use<'a> {
    (text(Tag::Track, group), text(Tag::Track, own))
}

pub(super) fn run(recorder: &Recorder, status: &SamplerStatus, deliveries: &Receiver<Findings>) {
    writer::mute();
    sandbox::leave_descriptor_table();
    let mut symbolizer = Symbolizer {
        recorder,
        status,
        stacks: callsite(recorder, category::STACKS, &[]),
        states: callsite(recorder, category::THREAD_STATES, &[key::SAMPLED]),
        table: CodeTable::new(&recorder.table),
        symbols: Symbols::default(),
        sleeps: HashMap::new(),
        shown: HashMap::new(),
        held: Vec::new(),
        held_weight: 0,
    };
    let (mut heap_entries, mut await_writer) = (HeapEntries::default(), AwaitWriter::default());
    for Findings { findings, heap, awaits, done } in deliveries {
        symbolizer.symbols.catch_up();
        for found in awaits {
            await_writer.write(found, &mut symbolizer.table, &mut symbolizer.symbols, recorder);
        }
        for finding in findings {
            status.backlog.fetch_sub(finding.weight(), Relaxed);
            symbolizer.write_or_hold(finding);
        }
        if done.is_some() {
            symbolizer.write_held();
        }
        if let Some(dump) = heap {
            heap_entries.write(
                dump,
                &mut symbolizer.table,
                &mut symbolizer.symbols,
                recorder,
                status,
            );
        }
        symbolizer.show_status();
        drop(done);
        symbolizer
            .symbols
            .forget_unused()
            .inspect(|kept| symbolizer.table.forget_modules_but(kept));
    }
}

impl Symbolizer<'_> {
    fn write(
        &self,
        kind: Kind,
        callsite: u32,
        flags: u16,
        nanos: u64,
        fields: impl Fields,
    ) -> bool {
        self.recorder.wait_for_room_in_common_ring();
        self.recorder.write_common(
            Header::new(kind, callsite, flags | flag::BOOT_TIME),
            nanos,
            &fields,
        )
    }

    fn write_or_hold(&mut self, finding: Finding) {
        let may_wait =
            finding.thread.id.pid != std::process::id() && self.held_weight < MAX_HELD_WEIGHT;
        match &finding.observation {
            Observation::Sample(stack)
                if may_wait && stack.frames.iter().any(|it| self.symbols.lacks_jit_name(it)) =>
            {
                self.held_weight += finding.weight();
                self.held.push(finding);
            }
            _ => self.write_finding(finding),
        }
    }

    fn write_held(&mut self) {
        self.held_weight = 0;
        std::mem::take(&mut self.held).into_iter().for_each(|finding| self.write_finding(finding));
    }

    fn write_finding(&mut self, Finding { thread, nanos, observation }: Finding) {
        if matches!(observation, Observation::Waited { .. } | Observation::SeenAsleep(_)) {
            // Without a state, this only names the thread, by which a reader finds the process of its waits.
            self.write(Kind::ThreadState, self.states, 0, nanos, identity(&thread, 0));
        }
        match observation {
            Observation::Sample(stack) => {
                let (places, is_cut) = self.table.ids_of(&stack, &mut self.symbols);
                if self.write(
                    Kind::StackSample,
                    self.stacks,
                    0,
                    nanos,
                    (identity(&thread, 0), places),
                ) {
                    self.status.samples.fetch_add(1, Relaxed);
                    self.status.cut.fetch_add(is_cut.into(), Relaxed);
                }
            }
            Observation::State { state, cpu } => {
                self.write(
                    Kind::ThreadState,
                    self.states,
                    0,
                    nanos,
                    identity(&thread, cpu << 8 | state as u32),
                );
            }
            Observation::FellAsleep(stack) => {
                let id = ids::next();
                if self.write_sleep(&thread, &stack, nanos, Some(id)) {
                    self.sleeps.insert(thread.id.tid, id);
                }
            }
            Observation::WokeUp => {
                if let Some(id) = self.sleeps.remove(&thread.id.tid) {
                    self.write(Kind::SpanEnd, self.states, 0, nanos, number(Tag::TrackId, id));
                }
            }
            Observation::SeenAsleep(stack) => _ = self.write_sleep(&thread, &stack, nanos, None),
            Observation::Waited { stack, nanos: sampled } => {
                let (places, own) =
                    (self.table.ids_of(&stack, &mut self.symbols).0, track_name(&thread));
                let fields = (text(Tag::Name, "wait"), (number(Tag::Unsigned, sampled), places));
                self.write(
                    Kind::Instant,
                    self.states,
                    0,
                    nanos,
                    (path(vocabulary::WAITS, &own), fields),
                );
            }
        }
    }

    /// Writes the begin of the span `id`, or else an instant, named after the function that waits.
    fn write_sleep(
        &mut self,
        thread: &NamedThread,
        stack: &Stack,
        nanos: u64,
        id: Option<u64>,
    ) -> bool {
        let waiter = stack.frames.iter().find_map(|frame| {
            self.symbols.functions_at(frame).into_iter().find(|it| !only_waits(it, &frame.module))
        });
        let waiter: String = waiter
            .map_or("?".to_owned(), |it| it.function.chars().take(MAX_NAME_CHARACTERS).collect());
        let (name, own) = (format!("{}{waiter}", prefix::ASLEEP), track_name(thread));
        let (path, places) =
            (path(vocabulary::LONG_SLEEPS, &own), self.table.ids_of(stack, &mut self.symbols).0);
        let group = Group::new(self.states, Group::SHARED_LANE);
        let track_id = id.map(|id| Number { extra: group.0, ..number(Tag::TrackId, id) });
        let kind = if id.is_some() { Kind::SpanBegin } else { Kind::Instant };
        self.write(
            kind,
            self.states,
            0,
            nanos,
            ((track_id, path), (text(Tag::Name, &name), places)),
        )
    }

    /// As counters, since every output starts with their last values.
    fn show_status(&mut self) {
        if self.table.is_full {
            self.status.problems.note("the session has no room for more functions, so stacks are cut: use a larger buffer");
        }
        let Some((method, rate)) = *self.status.method.lock() else { return };
        let values = [
            (format!("{}{method}", counter::SAMPLE_RATE), rate.into()),
            (counter::SAMPLES_LOST.to_owned(), self.status.lost.load(Relaxed)),
            (counter::CPU_TIME.to_owned(), self.status.cpu_nanos.load(Relaxed)),
            (counter::STACKS_CUT.to_owned(), self.status.cut.load(Relaxed)),
        ];
        for (name, value) in values {
            if self.shown.insert(name.clone(), value).unwrap_or(0) != value {
                let unit = (name == counter::CPU_TIME).then(|| Unit::Nanoseconds.field());
                let fields = ((text(Tag::Name, &name), unit), number(Tag::Unsigned, value));
                self.write(
                    Kind::Counter,
                    if rate == 0 { self.states } else { self.stacks },
                    0,
                    clock::boot_nanos(),
                    fields,
                );
            }
        }
    }
}
