//! The fast path must write the packets that the field-by-field writer does, for any records.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use prost::Message;
use solco_format::proto::Trace;

use super::{Batch, Catalog, Context, Encoder, Options, Process};
use crate::clock::{ClockMap, Reading};
use crate::os::Region;
use crate::record::Metadata;
use crate::record::field::{Fields, Fixed, Out, Text, number, text};
use crate::record::layout::{BARE_WORDS, Group, Header, Kind, Label, Tag, Word, flag};
use crate::record::table::Table;

const START: Reading = Reading { ticks: 1 << 40, nanos: 1 << 33 };
/// Each one's category, name and keys.
const SITES: [(&str, &str, &[&str]); 5] = [
    ("a", "plain", &[]),
    ("a", "keyed", &["x", "y", "z", "w"]),
    ("b", "", &["level", "message", "z", "w"]),
    ("a", "clashes", &["task_id", "polls", "cut", "allocations"]),
    ("unwanted", "filtered", &["x"]),
];

fn bytes_of(fields: impl Fields) -> Vec<u8> {
    let mut bytes = Vec::new();
    fields.put(&mut bytes, 2000);
    bytes
}

fn any_number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64_u32).prop_map(|(bits, shift)| bits >> shift)
}

fn any_text(tag: Tag) -> impl Strategy<Value = Vec<u8>> {
    let bytes = prop_oneof![
        12 => "[a-c]{0,2}".prop_map(String::into_bytes),
        4 => "[ -~]{0,140}".prop_map(String::into_bytes),
        2 => "\\PC{0,20}".prop_map(String::into_bytes),
        1 => prop::collection::vec(prop_oneof![Just(0), Just(b'a'), any::<u8>()], 0..20),
        1 => (1000..2100_usize).prop_map(|len| vec![b'x'; len]),
    ];
    (bytes, 0..2_u32).prop_map(move |(bytes, extra)| {
        let extra = if matches!(tag, Tag::Track | Tag::Unit) { extra } else { 0 };
        bytes_of(Text { tag, extra, bytes: &bytes })
    })
}

fn any_value() -> impl Strategy<Value = Vec<u8>> {
    let tag = prop::sample::select(&[Tag::Unsigned, Tag::Signed, Tag::Float, Tag::Ticks][..]);
    let high = prop::sample::select(&[0, 0, 1, u64::MAX][..]);
    let scalar = prop_oneof![
        6 => (tag, any_number()).prop_map(|(tag, value)| bytes_of(number(tag, value))),
        3 => any_text(Tag::Text),
        1 => (0..2_u32).prop_map(|extra| bytes_of(Fixed { tag: Tag::Bool, extra, body: [] })),
        1 => Just(bytes_of(Fixed { tag: Tag::None, extra: 0, body: [] })),
        1 => (0..2_u32, any_number(), high).prop_map(|(extra, low, high)| {
            bytes_of(Fixed { tag: Tag::Wide, extra, body: [low, high] })
        }),
    ]
    .boxed();
    let list = |item| {
        (prop::collection::vec(item, 0..30), prop::bool::weighted(0.1)).prop_map(|(items, cut)| {
            let label = Label::new(Tag::List, cut, 0, Vec::len(&items) as u32);
            [label.0.to_ne_bytes().to_vec(), items.concat()].concat()
        })
    };
    prop_oneof![40 => scalar.clone(), 3 => list(scalar.clone()), 1 => list(list(scalar).boxed())]
}

fn keyed_value() -> impl Strategy<Value = Vec<u8>> {
    let known = prop::sample::select(&["x", "x", "allocated_bytes"][..]);
    let key = prop_oneof![any_text(Tag::Key), known.prop_map(|key| bytes_of(text(Tag::Key, key)))];
    prop_oneof![
        9 => (key, any_value()).prop_map(|(key, value)| [key, value].concat()),
        1 => (0..4_u64).prop_map(|lists| bytes_of(number(Tag::Lists, lists))),
    ]
}

fn any_fields() -> impl Strategy<Value = Vec<u8>> {
    let tags = [Tag::Flow, Tag::FlowEnd, Tag::Task, Tag::Parent, Tag::WakeDelay, Tag::Items];
    let tag = prop::sample::select(tags.to_vec());
    let field = prop_oneof![
        12 => any_value(),
        4 => (tag, any_number()).prop_map(|(tag, value)| bytes_of(number(tag, value))),
        1 => keyed_value(),
        1 => any_text(Tag::Name),
        // Out of its usual place, as it is in format 1.
        1 => any_text(Tag::Track),
    ];
    prop_oneof![1 => Just(Vec::new()), 2 => prop::collection::vec(field, 0..4).prop_map(|it| it.concat())]
}

fn maybe(fields: impl Strategy<Value = Vec<u8>>, most: usize) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(fields, 0..=most).prop_map(|fields| fields.concat())
}

#[derive(Clone, Debug)]
enum Step {
    /// A record with a callsite. A span's place is put before the fields.
    Event {
        kind: Kind,
        site: u32,
        flags: u16,
        fields: Vec<u8>,
    },
    /// So many from the top of the stack.
    EndScope(usize),
    LateArgument(usize, Vec<u8>),
    EndSpan {
        choice: usize,
        is_alone: bool,
        fields: Vec<u8>,
    },
    /// Unique names, enough of which fill the table of names.
    Names(usize),
    NewThread,
    Batch {
        ring: usize,
        reopen: bool,
    },
}

fn any_step() -> impl Strategy<Value = Step> {
    let event = |kind, leading: BoxedStrategy<Vec<u8>>, rest: BoxedStrategy<Vec<u8>>| {
        let log = if kind == Kind::Instant { flag::LOG_LEVEL & 5 << 11 } else { 0 };
        let flags =
            [0, 0, 0, 0, log, log, flag::POLL, flag::WAKE, flag::BOOT_TIME, flag::AFTER_GAP];
        let parts = (leading, any_text(Tag::Name), rest);
        (0..=SITES.len() as u32, prop::sample::select(flags.to_vec()), parts).prop_map(
            move |(site, flags, (leading, name, rest))| {
                let name = if site == 3 { name } else { Vec::new() };
                Step::Event { kind, site, flags, fields: [leading, name, rest].concat() }
            },
        )
    };
    let (none, path) = (Just(Vec::new()).boxed(), maybe(any_text(Tag::Track), 1).boxed());
    let tag = prop::sample::select(&[Tag::Unsigned, Tag::Signed, Tag::Float][..]);
    let sample = (maybe(any_text(Tag::Unit), 1), tag, any_number())
        .prop_map(|(unit, tag, value)| [unit, bytes_of(number(tag, value))].concat());
    let task_end = (0..4_u32, any_number(), any_number()).prop_map(|(extra, polls, busy)| {
        let delays =
            (extra > 1).then_some(Fixed { tag: Tag::WakeDelay, extra, body: [busy, polls] });
        let end = Fixed { tag: Tag::TaskEnd, extra, body: [polls, busy] };
        bytes_of((number(Tag::Task, 9), (end, delays)))
    });
    let allocated = (any_number(), any_number())
        .prop_map(|body| bytes_of(Fixed { tag: Tag::Allocated, extra: 0, body: body.into() }))
        .boxed();
    let task_end =
        (task_end, maybe(allocated.clone(), 1)).prop_map(|(end, more)| [end, more].concat());
    let late = prop_oneof![2 => keyed_value(), 1 => allocated];
    let caller = (1..4_u32)
        .prop_map(|extra| bytes_of(Fixed { tag: Tag::Caller, extra, body: [extra.into()] }));
    let depth = prop_oneof![9 => Just(0), 1 => 0..3_usize];
    let end_fields = prop_oneof![maybe(keyed_value(), 2), task_end];
    prop_oneof![
        30 => event(Kind::ScopeBegin, none.clone(), any_fields().boxed()),
        30 => depth.clone().prop_map(Step::EndScope),
        12 => (depth, late).prop_map(|(depth, fields)| Step::LateArgument(depth, fields)),
        15 => event(Kind::Instant, path.clone(), any_fields().boxed()),
        15 => event(Kind::Counter, path.clone(), sample.boxed()),
        8 => event(Kind::Delegation, caller.boxed(), any_fields().boxed()),
        8 => event(Kind::Frame, none, any_fields().boxed()),
        20 => event(Kind::SpanBegin, path, any_fields().boxed()),
        20 => (any::<usize>(), any::<bool>(), end_fields)
            .prop_map(|(choice, is_alone, fields)| Step::EndSpan { choice, is_alone, fields }),
        1 => prop_oneof![9 => 0..20_usize, 1 => Just(4200)].prop_map(Step::Names),
        1 => Just(Step::NewThread),
        2 => (0..3_usize, any::<bool>()).prop_map(|(ring, reopen)| Step::Batch { ring, reopen }),
    ]
}

/// How far the clock moves before a step. Now and then it goes back, or leaps.
fn any_pause() -> impl Strategy<Value = i64> {
    prop_oneof![60 => 0..400_i64, 30 => 0..9_000_000_i64, 2 => -500..0_i64, 1 => 0..1_i64 << 31]
}

#[derive(Default)]
struct Program {
    /// The ring, whether sequences reopen before it, and the words.
    batches: Vec<(usize, bool, Vec<u8>)>,
    positions: [u64; 3],
    scopes: [Vec<u64>; 3],
    spans: Vec<(u32, u64)>,
    ticks: u64,
    ids: u64,
}

impl Program {
    fn ring(&self) -> usize {
        self.batches.last().unwrap().0
    }

    fn write(&mut self, header: Header, fields: &[u8]) -> u64 {
        let (ring, _, bytes) = self.batches.last_mut().unwrap();
        let words = BARE_WORDS + fields.len() / 8;
        [header.with_words(words).0, self.ticks].into_iter().for_each(|word| bytes.word(word));
        bytes.extend(fields);
        self.positions[*ring] += words as u64;
        self.positions[*ring] - words as u64
    }

    fn apply(&mut self, step: Step) {
        self.ids += 1;
        let (ring, id) = (self.ring(), self.ids);
        let place = |site, id| {
            let group = Group::new(site, [0, 1, Group::SHARED_LANE][id as usize % 3]);
            bytes_of(Fixed { tag: Tag::TrackId, extra: group.0, body: [id] })
        };
        match step {
            Step::Event { kind, site, flags, mut fields } => {
                if kind == Kind::SpanBegin {
                    self.spans.push((site, id));
                    fields = [place(site, id), fields].concat();
                }
                let located = if site == 2 { flag::LOCATED } else { 0 };
                // A tick is no boot time, and would hold the thread's track far in the future.
                let now = self.ticks;
                if flags == flag::BOOT_TIME {
                    self.ticks = START.nanos + now.saturating_sub(START.ticks) / 4;
                }
                let position = self.write(Header::new(kind, site, flags | located), &fields);
                self.ticks = now;
                self.scopes[ring].extend((kind == Kind::ScopeBegin).then_some(position));
            }
            Step::EndScope(depth) => {
                if let Some(at) = self.scopes[ring].len().checked_sub(depth + 1) {
                    let begin = self.scopes[ring].remove(at);
                    self.write(Header::for_scope(Kind::ScopeEnd, begin), &[]);
                }
            }
            Step::LateArgument(depth, fields) => {
                if let Some(&begin) = self.scopes[ring].iter().nth_back(depth) {
                    self.write(Header::for_scope(Kind::ScopeArgs, begin), &fields);
                }
            }
            Step::EndSpan { choice, is_alone, fields } => {
                if let Some(at) = choice.checked_rem(self.spans.len()) {
                    let (site, id) = self.spans.remove(at);
                    let header =
                        Header::new(Kind::SpanEnd, site, u16::from(is_alone) * flag::ALONE);
                    self.write(header, &[place(site, id), fields].concat());
                }
            }
            Step::Names(count) => (0..count).for_each(|index| {
                let name = bytes_of(text(Tag::Name, &format!("{id} {index}")));
                self.write(Header::new(Kind::Instant, 3, 0), &name);
            }),
            Step::NewThread => {
                let identity = (number(Tag::Unsigned, id), number(Tag::Unsigned, id));
                self.write(Header::new(Kind::ThreadStart, 0, 0), &bytes_of(identity));
            }
            Step::Batch { ring, reopen } => {
                self.batches.push((ring, reopen, Vec::new()));
                // Ring 0 is the common one, which has no thread.
                if ring != 0 && self.positions[ring] == 0 {
                    self.apply(Step::NewThread);
                }
            }
        }
    }

    /// With `fast_events`, it takes the fast path, and counts the events that go that way.
    fn encode(&self, is_for_daemon: bool, fast_events: Option<&Cell<u64>>) -> Encoder {
        let table = Table(Region::anonymous(1024).unwrap());
        for (category, name, keys) in SITES {
            table.add(&Metadata { category, name, keys, file: "file", line: 1, module: "module" });
        }
        let (mut catalog, mut clock) = (Catalog::default(), ClockMap::new(START));
        catalog.refresh(&table);
        for step in 1..10 {
            clock.add(Reading {
                ticks: START.ticks + (step << 30),
                nanos: START.nanos + (step << 28),
            });
        }
        let options = Options {
            first_sequence_id: (!is_for_daemon).then_some(126),
            may_lose_packets: is_for_daemon,
            source_locations: is_for_daemon,
            continues_format_1: false,
            has_thread_states: true,
            filter: Some(std::sync::Arc::new(|category| category != "unwanted")),
        };
        let (name, metadata) = Default::default();
        let process = Process {
            sampled: Default::default(),
            pid: 1,
            name,
            uuid: 0x9234_5678_9abc_def1,
            start_nanos: START.nanos,
            start_unix_nanos: 0,
            metadata,
        };
        let (mut encoder, mut positions) = (Encoder::new(options, process), [0; 3]);
        for (ring, reopen, bytes) in &self.batches {
            reopen.then(|| encoder.reopen());
            let words: &[Word] = bytes.as_chunks().0;
            let batch = Batch { ring: *ring, position: positions[*ring], words };
            let context = Context { catalog: &catalog, clock: &clock };
            let done = encoder.encode_with(batch, context, |encoder, words, position| {
                let Some(count) = fast_events else { return 0 };
                let (before, done) = (encoder.tally.written, encoder.encode_fast(words, position));
                count.set(count.get() + encoder.tally.written - before);
                done
            });
            assert_eq!(done, words.len());
            positions[*ring] += words.len() as u64;
        }
        encoder
    }
}

/// The packets about events, with names in place of their ids, which depend on the order of first
/// use. Every id and track must have been declared on its sequence.
fn decoded(bytes: &[u8]) -> Vec<Vec<u8>> {
    let (mut names, mut tracks) = (HashMap::new(), HashMap::new());
    let (mut declared, mut events) = (HashSet::new(), Vec::new());
    for mut packet in Trace::decode(bytes).unwrap().packet {
        // Without ids, the sequences cannot be told apart.
        let sequence = packet.trusted_packet_sequence_id;
        if sequence.is_some() && packet.sequence_flags() & 1 != 0 {
            declared.retain(|(owner, _, _)| *owner != sequence);
        }
        if let Some(data) = packet.interned_data.take() {
            names.extend(data.event_names.iter().map(|it| (it.iid(), it.name.clone())));
            declared.extend(data.event_names.iter().map(|it| (sequence, "name", it.iid())));
            declared
                .extend(data.event_categories.iter().map(|it| (sequence, "category", it.iid())));
            declared
                .extend(data.debug_annotation_names.iter().map(|it| (sequence, "key", it.iid())));
        }
        tracks.extend(packet.track_descriptor.take().map(|track| (track.uuid(), track)));
        let Some(event) = &mut packet.track_event else { continue };
        let keys = event.debug_annotations.iter().filter_map(|it| Some(("key", it.name_iid?)));
        let categories = event.category_iids.iter().map(|iid| ("category", *iid));
        for (sort, iid) in keys.chain(categories).chain(event.name_iid.map(|iid| ("name", iid))) {
            assert!(declared.contains(&(sequence, sort, iid)), "{sort} {iid} is not interned");
        }
        event.name = event.name_iid.take().map_or(event.name.take(), |iid| names[&iid].clone());
        // An end may come before its begin, which describes the track.
        if event.r#type() != solco_format::proto::track_event::Type::SliceEnd {
            packet.track_descriptor = event.track_uuid.map(|uuid| tracks[&uuid].clone());
        }
        // As bytes, so that NaN equals itself.
        events.push(packet.encode_to_vec());
    }
    events
}

#[test]
fn the_fast_path_writes_what_the_reference_does() {
    let cases = solco_test_support::rounds(100, 5000) as u32;
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 100, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::default());
    let steps = prop::collection::vec((any_pause(), any_step()), 1..300);
    let (fast_events, all_steps) = (Cell::new(0), Cell::new(0));
    let result =
        TestRunner::new_with_rng(config, rng).run(&(steps, any::<bool>()), |(steps, daemon)| {
            let mut program = Program { ticks: START.ticks, ..Program::default() };
            program.batches.push(Default::default());
            program.apply(Step::Batch { ring: 1, reopen: false });
            // Twice over, so that most of the second half finds its templates.
            for (pause, step) in steps.iter().cycle().take(2 * steps.len()).cloned() {
                program.ticks = program.ticks.wrapping_add_signed(pause);
                program.apply(step);
            }
            let [first, second] =
                [Some(&fast_events), None].map(|fast| program.encode(daemon, fast));
            let [fast, reference] = [&first, &second].map(|it| decoded(it.out.as_bytes()));
            let show =
                |bytes: &Vec<u8>| solco_format::proto::TracePacket::decode(&bytes[..]).unwrap();
            if let Some((fast, reference)) = fast.iter().zip(&reference).find(|(a, b)| a != b) {
                prop_assert!(false, "{:#?}\nis not\n{:#?}", show(fast), show(reference));
            }
            prop_assert_eq!((fast.len(), &first.tally), (reference.len(), &second.tally));
            all_steps.set(all_steps.get() + 2 * steps.len() as u64);
            Ok(())
        });
    result.unwrap_or_else(|error| panic!("{}", error.to_string().split("minimal").next().unwrap()));
    assert!(fast_events.get() > all_steps.get() / 4, "{fast_events:?} of {all_steps:?} were fast");
}
