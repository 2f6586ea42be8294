//! Holds back the files and lines of sampled code until the end of a cut.
//!
//! The viewer takes those of an address only after a sample has had it, and counts any others as errors.

use foldhash::{HashMap, HashSet};
use prost::encoding::{bytes, uint32};
use solco_format::field::profile_packet::{heap_sample, process_heap_samples};
use solco_format::field::{
    address_symbols, callstack, frame, interned_data, interned_string, mapping, module_symbols,
    perf_sample, profile_packet, trace, trace_packet,
};
use solco_format::wire::{Damage, Field, all, body, fields, number, pick};

use crate::decode::SequenceId;

/// A build id, and an address in that file.
type Place = (Vec<u8>, u64);

/// What a sequence has interned, by iid.
#[derive(Default)]
pub(super) struct Code {
    build_ids: HashMap<u64, Vec<u8>>,
    /// The iid of each one's build id.
    mappings: HashMap<u64, u64>,
    /// Each one's mapping and address.
    frames: HashMap<u64, (u64, u64)>,
    /// The frames of the stacks that no sample of the cut has had yet.
    stacks: HashMap<u64, Vec<u64>>,
}

impl Code {
    fn place(&self, frame: u64) -> Option<Place> {
        let (mapping, address) = self.frames.get(&frame)?;
        let build_id = self.build_ids.get(self.mappings.get(mapping)?);
        Some((build_id.cloned().unwrap_or_default(), *address))
    }
}

#[derive(Default)]
pub(super) struct Symbols {
    /// Whether a sample of the cut has had each place.
    is_used: HashMap<Place, bool>,
    modules: HashSet<(SequenceId, Vec<u8>)>,
}

impl Symbols {
    pub fn add_interned(&mut self, code: &mut Code, interned: &[u8]) -> Result<(), Damage> {
        for entry in fields(interned).flatten() {
            match entry.number {
                interned_data::BUILD_IDS => {
                    let [iid, id] = pick(entry.body, [interned_string::IID, interned_string::STR])?;
                    code.build_ids.insert(number(iid), body(id).to_vec());
                }
                interned_data::MAPPINGS => {
                    let [iid, id] =
                        pick(entry.body, [mapping::IID, mapping::BUILD_ID])?.map(number);
                    code.mappings.insert(iid, id);
                }
                interned_data::FRAMES => {
                    let numbers = [frame::IID, frame::MAPPING_ID, frame::REL_PC];
                    let [iid, mapping, address] = pick(entry.body, numbers)?.map(number);
                    code.frames.insert(iid, (mapping, address));
                    code.place(iid)
                        .into_iter()
                        .for_each(|it| _ = self.is_used.entry(it).or_default());
                }
                interned_data::CALLSTACKS => {
                    let frames = all(entry.body, callstack::FRAME_IDS).flat_map(Field::varints);
                    code.stacks
                        .insert(number(pick(entry.body, [callstack::IID])?[0]), frames.collect());
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn add_sample(&mut self, code: &mut Code, sample: &[u8]) -> Result<(), Damage> {
        self.use_stack(code, number(pick(sample, [perf_sample::CALLSTACK_IID])?[0]));
        Ok(())
    }

    pub fn add_heap_profile(&mut self, code: &mut Code, profile: &[u8]) -> Result<(), Damage> {
        let dumps = all(profile, profile_packet::PROCESS_DUMPS);
        for sample in dumps.flat_map(|dump| all(dump.body, process_heap_samples::SAMPLES)) {
            self.use_stack(code, number(pick(sample.body, [heap_sample::CALLSTACK_ID])?[0]));
        }
        Ok(())
    }

    fn use_stack(&mut self, code: &mut Code, stack: u64) {
        let frames = code.stacks.remove(&stack).unwrap_or_default();
        self.is_used.extend(frames.into_iter().filter_map(|it| Some((code.place(it)?, true))));
    }

    pub fn hold(&mut self, sequence: SequenceId, module: &[u8]) {
        self.modules.insert((sequence, module.to_vec()));
    }

    /// Appends what was held, as packets without a time, which the viewer takes last.
    pub fn release(&self, out: &mut Vec<u8>) {
        for ((machine, id), module) in &self.modules {
            let build_id =
                all(module, module_symbols::BUILD_ID).last().map_or(&[][..], |it| it.body);
            let is_unused = |symbols: &Field<'_>| {
                let address = all(symbols.body, address_symbols::ADDRESS).last();
                self.is_used.get(&(build_id.to_vec(), number(address))) == Some(&false)
            };
            let is_kept =
                |it: &Field<'_>| it.number != module_symbols::ADDRESS_SYMBOLS || !is_unused(it);
            let kept: Vec<u8> =
                fields(module).flatten().filter(is_kept).flat_map(|it| it.whole).copied().collect();
            if all(&kept, module_symbols::ADDRESS_SYMBOLS).next().is_some() {
                let mut packet = Vec::new();
                uint32::encode(trace_packet::TRUSTED_PACKET_SEQUENCE_ID, id, &mut packet);
                if *machine != 0 {
                    uint32::encode(trace_packet::MACHINE_ID, machine, &mut packet);
                }
                bytes::encode(trace_packet::MODULE_SYMBOLS, &kept, &mut packet);
                bytes::encode(trace::PACKET, &packet, out);
            }
        }
    }
}
