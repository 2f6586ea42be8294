//! Sampled stacks and thread states.

use std::collections::HashMap;

use solco_format::code::{CUT, Frame};
use solco_format::field::{
    address_symbols, callstack, debug_annotation, frame,
    generic_kernel_task_state_event as task_state, interned_data, interned_string, line, mapping,
    module_symbols, perf_sample, process_tree, trace, trace_packet, track_event,
};
use solco_format::hash::{hash, mix};
use solco_format::vocabulary::key;

use super::key_map::{KeyMap, mix_all};
use super::sequence::{Bits, Time};
use super::{Packets, RingEncoder};
use crate::record::layout::{Kind, Tag, Word};
use crate::record::reader::Record;

/// Past so many stacks or threads, a sequence forgets them and describes them again.
const MAX_REMEMBERED: usize = 32 << 10;

/// A stack that is an argument has no more, and no longer names.
const MAX_LINES: usize = 128;
const MAX_NAME_CHARACTERS: usize = 200;
/// The ids of interned values up to here are for the outcomes of tasks.
const RESERVED_VALUES: u32 = 15;

/// An address, and the functions that it is in.
struct CodeLocation {
    address: u64,
    module: u64,
    /// The ids of a name and a file, and a line, from the innermost function out.
    functions: Vec<[u64; 3]>,
}

/// The table's entries for stacks. Their ids are also their interning ids.
#[derive(Default)]
pub(crate) struct Code {
    texts: Vec<String>,
    places: Vec<CodeLocation>,
    /// Each one's `Stack` field.
    stacks: Vec<Vec<Word>>,
}

impl Code {
    pub fn add(&mut self, entry: &Record<'_>) {
        let mut fields = entry.fields;
        if entry.header.is(Kind::CodeText) {
            self.texts.push(fields.next().map(|text| text.text().into_owned()).unwrap_or_default());
        } else if entry.header.is(Kind::CodePlace) {
            let module = fields.next().map_or(0, |field| field.number());
            let functions = fields.map(|field| [0, 1, 2].map(|index| field.word(index))).collect();
            self.places.push(CodeLocation { address: entry.time, module, functions });
        } else if entry.header.is(Kind::CodeStack) {
            self.stacks.push(fields.next().map(|field| field.body.to_vec()).unwrap_or_default());
        }
    }

    pub fn stack(&self, id: u32) -> Option<&[Word]> {
        self.stacks.get((id as usize).wrapping_sub(1)).map(Vec::as_slice)
    }

    fn text(&self, id: u64) -> &str {
        self.texts.get((id as usize).wrapping_sub(1)).map_or("", String::as_str)
    }

    fn place(&self, id: u32) -> Option<&CodeLocation> {
        let is_whole = |place: &&CodeLocation| {
            let mut texts = place.functions.iter().map(|[name, ..]| name).chain([&place.module]);
            texts.all(|id| *id <= self.texts.len() as u64) && place.module != 0
        };
        self.places.get((id as usize).wrapping_sub(1)).filter(is_whole)
    }

    /// The functions of a `Stack` field, from the innermost out.
    pub fn frames<'a>(&'a self, stack: &'a [Word]) -> impl Iterator<Item = Frame> + 'a {
        let functions =
            place_ids(stack).filter_map(|id| self.place(id)).flat_map(|place| &place.functions);
        functions.map(|&[name, file, line]| Frame {
            function: self.text(name).to_owned(),
            file: self.text(file).to_owned(),
            line: line as u32,
        })
    }

    /// A module's build id, in hexadecimal, and its path.
    fn module(&self, id: u64) -> (&str, &str) {
        self.text(id).split_once(' ').unwrap_or_default()
    }
}

/// What a sequence has been told.
#[derive(Default)]
pub(super) struct Interned {
    texts: Bits,
    places: Bits,
    /// By a hash of the stack.
    stacks: KeyMap<u32>,
    last_stack: u32,
    /// The same for the stacks that are the text of an argument.
    stack_texts: KeyMap<u32>,
    last_stack_text: u32,
    /// By tid: a hash of its process and its names.
    threads: HashMap<u32, u64>,
    pub heap: super::heap::Told,
}

impl Interned {
    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

fn bytes_of(hexadecimal: &str) -> Vec<u8> {
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    hexadecimal.as_bytes().chunks(2).filter_map(byte).collect()
}

fn interned_string(out: &mut Packets, table: u32, iid: u64, text: impl AsRef<[u8]>) {
    out.message(table, |out| {
        out.uint(interned_string::IID, iid);
        out.bytes(interned_string::STR, text);
    });
}

fn place_ids(stack: &[Word]) -> impl DoubleEndedIterator<Item = u32> + Clone {
    let words = stack.iter().map(|word| u64::from_ne_bytes(*word));
    words.flat_map(|pair| [pair as u32, (pair >> 32) as u32])
}

impl RingEncoder<'_> {
    pub(super) fn sampled(&mut self, record: &Record<'_>, time: Time) {
        let Some(thread) = record.field(Tag::Thread) else { return };
        let (pid, tid) = (thread.number() as u32, (thread.number() >> 32) as u32);
        self.name_sampled_thread(pid, tid, record, time);
        let Some(stack) = record.field(Tag::Stack) else {
            let extra = u64::from(thread.label.extra());
            if !self.options.has_thread_states || extra == 0 {
                return;
            }
            return self.sequence.timed_packet(self.out, time, |out| {
                out.message(trace_packet::GENERIC_KERNEL_TASK_STATE_EVENT, |out| {
                    out.uint(task_state::CPU, extra >> 8);
                    out.uint(task_state::TID, tid.into());
                    out.uint(task_state::STATE, extra & 0xff);
                });
            });
        };
        let Some((iid, new_places)) = self.intern_stack(stack.body) else { return };
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(trace_packet::PERF_SAMPLE, |out| {
                out.uint(perf_sample::PID, pid.into());
                out.uint(perf_sample::TID, tid.into());
                out.uint(perf_sample::CALLSTACK_IID, iid.into());
            });
        });
        new_places.into_iter().for_each(|place| self.give_lines(place, time));
    }

    /// Not with a thread's descriptor: the viewer takes a second one for a new thread with the old tid.
    fn name_sampled_thread(&mut self, pid: u32, tid: u32, record: &Record<'_>, time: Time) {
        let [name, process] =
            [Tag::Name, Tag::Text].map(|tag| record.field(tag).map(|it| it.text()));
        let texts = name.iter().chain(&process);
        let identity = texts.fold(pid.into(), |sum, text| hash(sum, text.as_bytes()));
        let threads = &mut self.sequence.samples.threads;
        if threads.len() >= MAX_REMEMBERED {
            threads.clear();
        }
        if threads.insert(tid, identity) == Some(identity) {
            return;
        }
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(trace_packet::PROCESS_TREE, |out| {
                if let Some(process) = &process {
                    out.message(process_tree::PROCESSES, |out| {
                        out.uint(process_tree::process::PID, pid.into());
                        out.bytes(process_tree::process::CMDLINE, process.as_bytes());
                    });
                }
                out.message(process_tree::THREADS, |out| {
                    out.uint(process_tree::thread::TID, tid.into());
                    name.iter()
                        .for_each(|name| out.bytes(process_tree::thread::NAME, name.as_bytes()));
                    out.uint(process_tree::thread::TGID, pid.into());
                });
            });
        });
    }

    /// Returns the stack's interning id, and those of its places that are new to the sequence.
    pub(super) fn intern_stack(&mut self, stack: &[Word]) -> Option<(u32, Vec<u32>)> {
        let (code, known) = (&self.context.catalog.code, &mut self.sequence.samples);
        let key = mix_all(mix(self.process.uuid, 0), stack);
        if let Some(iid) = known.stacks.get(key) {
            return Some((*iid, Vec::new()));
        }
        let places = place_ids(stack).rev().filter_map(|id| Some((id, code.place(id)?)));
        places.clone().next()?;
        if known.stacks.len() >= MAX_REMEMBERED {
            known.stacks = KeyMap::default();
        }
        known.last_stack += 1;
        let (iid, mut new_places) = (known.last_stack, Vec::new());
        known.stacks.insert(key, iid);

        let signature = self.sequence.signature;
        let known = &mut self.sequence.samples;
        self.out.message(trace::PACKET, |out| {
            out.raw(&signature.bytes[..signature.len.into()]);
            out.message(trace_packet::INTERNED_DATA, |out| {
                for (id, place) in
                    places.clone().filter(|(id, _)| known.places.insert(*id as usize))
                {
                    intern_place(out, id, place, code, &mut known.texts);
                    new_places.push(id);
                }
                out.message(interned_data::CALLSTACKS, |out| {
                    out.uint(callstack::IID, iid.into());
                    places.for_each(|(id, _)| out.uint(callstack::FRAME_IDS, id.into()));
                });
            });
        });
        Some((iid, new_places))
    }

    /// Returns the interning id of the stack's text. Such a stack is no sample, so it stays out of the flame graphs.
    pub(super) fn intern_stack_text(&mut self, stack: &[Word]) -> u32 {
        let (known, key) = (&mut self.sequence.samples, mix_all(self.process.uuid, stack));
        if let Some(iid) = known.stack_texts.get(key) {
            return *iid;
        }
        if known.stack_texts.len() >= MAX_REMEMBERED {
            known.stack_texts = KeyMap::default();
        }
        known.last_stack_text += 1;
        let iid = RESERVED_VALUES + known.last_stack_text;
        known.stack_texts.insert(key, iid);
        let line = |(index, frame): (usize, Frame)| match index {
            MAX_LINES => CUT.to_owned(),
            _ => Frame {
                function: frame.function.chars().take(MAX_NAME_CHARACTERS).collect(),
                ..frame
            }
            .to_string()
            .replace(['\n', '\0'], " "),
        };
        let lines: Vec<_> = self
            .context
            .catalog
            .code
            .frames(stack)
            .take(MAX_LINES + 1)
            .enumerate()
            .map(line)
            .collect();
        self.out.message(trace::PACKET, |out| {
            self.sequence.sign(out);
            out.message(trace_packet::INTERNED_DATA, |out| {
                interned_string(
                    out,
                    interned_data::DEBUG_ANNOTATION_STRING_VALUES,
                    iid.into(),
                    lines.join("\n"),
                );
            });
        });
        iid
    }

    /// Inlined functions, files and lines. The viewer knows a frame only once a sample has had it.
    pub(super) fn give_lines(&mut self, id: u32, time: Time) {
        let code = &self.context.catalog.code;
        let has_lines =
            |place: &&CodeLocation| place.functions.iter().any(|[_, file, _]| *file != 0);
        let Some(place) = code.place(id).filter(has_lines) else { return };
        let (build_id, path) = code.module(place.module);
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(trace_packet::MODULE_SYMBOLS, |out| {
                out.bytes(module_symbols::PATH, path);
                out.bytes(module_symbols::BUILD_ID, bytes_of(build_id));
                out.message(module_symbols::ADDRESS_SYMBOLS, |out| {
                    out.uint(address_symbols::ADDRESS, place.address);
                    for [name, file, line] in &place.functions {
                        out.message(address_symbols::LINES, |out| {
                            out.bytes(line::FUNCTION_NAME, code.text(*name));
                            out.bytes(line::SOURCE_FILE_NAME, code.text(*file));
                            out.uint(line::LINE_NUMBER, *line);
                        });
                    }
                });
            });
        });
    }
}

pub(super) fn write_stack_argument(out: &mut Packets, iid: u32) {
    out.message(track_event::DEBUG_ANNOTATIONS, |out| {
        out.bytes(debug_annotation::NAME, key::STACK);
        out.uint(debug_annotation::STRING_VALUE_IID, iid.into());
    });
}

fn intern_place(out: &mut Packets, id: u32, place: &CodeLocation, code: &Code, texts: &mut Bits) {
    let (module, name) = (place.module, place.functions.last().map_or(0, |[name, ..]| *name));
    if texts.insert(module as usize) {
        let (build_id, path) = code.module(module);
        interned_string(out, interned_data::BUILD_IDS, module, bytes_of(build_id));
        interned_string(out, interned_data::MAPPING_PATHS, module, path);
        out.message(interned_data::MAPPINGS, |out| {
            out.uint(mapping::IID, module);
            out.uint(mapping::BUILD_ID, module);
            out.uint(mapping::PATH_STRING_IDS, module);
        });
    }
    if name != 0 && texts.insert(name as usize) {
        interned_string(out, interned_data::FUNCTION_NAMES, name, code.text(name));
    }
    out.message(interned_data::FRAMES, |out| {
        out.uint(frame::IID, id.into());
        out.uint(frame::FUNCTION_NAME_ID, name);
        out.uint(frame::MAPPING_ID, module);
        out.uint(frame::REL_PC, place.address);
    });
}
