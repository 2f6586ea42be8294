//! The frames and stacks that a sequence interns, and the lines of their addresses.

use std::sync::Arc;

use foldhash::HashMap;
use solco_format::code::Frame;
use solco_format::field::{
    address_symbols, callstack, frame, interned_data, interned_string, line, mapping,
    module_symbols,
};
use solco_format::hash::hash;
use solco_format::wire::{Damage, Field, all, body, number, pick, text};

use crate::Stack;
use crate::budget::{Budget, Charge};
use crate::recent::Recent;
use crate::stack::{CodePlace, Lines};

const MAX_FRAMES: usize = 4096;
const MAX_INLINED: usize = 256;
/// About what an address or a frame takes besides its texts.
const ENTRY_BYTES: usize = 96;

/// By a hash of a module's file name and build id, and an address. The first reading fills it for the second.
#[derive(Default)]
pub(super) struct LineTable {
    lines: HashMap<(u64, u64), Lines>,
    charge: Option<Charge>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default().trim_matches(['[', ']'])
}

impl LineTable {
    fn charge(&mut self, bytes: usize, budget: &Budget) -> Result<(), Damage> {
        self.charge.get_or_insert_with(|| budget.open_charge()).add(bytes)
    }

    fn at(
        &mut self,
        file: &str,
        build_id: u64,
        address: u64,
        budget: &Budget,
    ) -> Result<Lines, Damage> {
        let key = (hash(build_id, file.as_bytes()), address);
        if !self.lines.contains_key(&key) {
            self.charge(ENTRY_BYTES, budget)?;
        }
        Ok(Arc::clone(self.lines.entry(key).or_default()))
    }

    /// Takes in a ModuleSymbols.
    pub fn add(&mut self, module: &[u8], budget: &Budget) -> Result<(), Damage> {
        let [path, build_id] = pick(module, [module_symbols::PATH, module_symbols::BUILD_ID])?;
        let (path, build_id): (String, _) = (text(path), hash(0, body(build_id)));
        for symbols in all(module, module_symbols::ADDRESS_SYMBOLS) {
            let [address] = pick(symbols.body, [address_symbols::ADDRESS])?.map(number);
            let lines = self.at(file_name(&path), build_id, address, budget)?;
            if lines.get().is_some() {
                continue;
            }
            let mut frames = Vec::new();
            for found in all(symbols.body, address_symbols::LINES).take(MAX_INLINED) {
                self.charge(ENTRY_BYTES + found.body.len(), budget)?;
                let [function, file, line] = pick(
                    found.body,
                    [line::FUNCTION_NAME, line::SOURCE_FILE_NAME, line::LINE_NUMBER],
                )?;
                frames.push(Frame {
                    function: text(function),
                    file: text(file),
                    line: number(line) as u32,
                });
            }
            _ = lines.set(frames.into());
        }
        Ok(())
    }
}

/// What a sequence has interned for its stacks.
#[derive(Default)]
pub(super) struct Code {
    functions: HashMap<u64, String>,
    /// The last part of each path.
    paths: HashMap<u64, String>,
    /// A hash of each.
    build_ids: HashMap<u64, u64>,
    /// The iids of each mapping's path and build id.
    mappings: HashMap<u64, (u64, u64)>,
    frames: HashMap<u64, InternedFrame>,
    /// solco forgets its stacks after 32,768, and uses new iids.
    stacks: Recent<u64, (InternedStack, Option<Box<Charge>>), { 1 << 16 }>,
    /// By a stack's iid: its totals in the last dump of the heap.
    pub heap_totals: HashMap<u64, [u64; 3]>,
}

/// What these refer to may be defined after them, so it is looked up at their first use.
enum InternedFrame {
    Numbers { function: u64, mapping: u64, address: u64 },
    Place(Arc<CodePlace>),
}

enum InternedStack {
    Frames(Vec<u64>),
    Places(Stack),
}

impl Code {
    /// Returns how many entries it now keeps for good that it did not before.
    pub fn add(&mut self, entry: Field<'_>, budget: &Budget) -> Result<usize, Damage> {
        let string = || pick(entry.body, [interned_string::IID, interned_string::STR]);
        let is_new = match entry.number {
            interned_data::FUNCTION_NAMES => {
                let [iid, name] = string()?;
                self.functions.insert(number(iid), text(name)).is_none()
            }
            interned_data::FRAMES => {
                let numbers =
                    [frame::IID, frame::FUNCTION_NAME_ID, frame::MAPPING_ID, frame::REL_PC];
                let [iid, function, mapping, address] = pick(entry.body, numbers)?.map(number);
                self.frames
                    .insert(iid, InternedFrame::Numbers { function, mapping, address })
                    .is_none()
            }
            interned_data::MAPPING_PATHS => {
                let [iid, path] = string()?;
                let path: String = text(path);
                self.paths.insert(number(iid), file_name(&path).to_owned()).is_none()
            }
            interned_data::BUILD_IDS => {
                let [iid, id] = string()?;
                self.build_ids.insert(number(iid), hash(0, body(id))).is_none()
            }
            interned_data::MAPPINGS => {
                let [iid, path, build_id] =
                    pick(entry.body, [mapping::IID, mapping::PATH_STRING_IDS, mapping::BUILD_ID])?;
                let last_part = path.and_then(|it| it.varints().last()).unwrap_or(0);
                self.mappings.insert(number(iid), (last_part, number(build_id))).is_none()
            }
            _ => {
                let [iid] = pick(entry.body, [callstack::IID])?.map(number);
                let frames = all(entry.body, callstack::FRAME_IDS).flat_map(Field::varints);
                let frames: Vec<u64> = frames.take(MAX_FRAMES).collect();
                let charge = budget.charge(size_of_val(&*frames))?;
                self.stacks.insert(iid, (InternedStack::Frames(frames), charge));
                false
            }
        };
        Ok(is_new.into())
    }

    fn place(
        &mut self,
        iid: u64,
        table: &mut LineTable,
        budget: &Budget,
    ) -> Result<Option<Arc<CodePlace>>, Damage> {
        let (function, mapping, address) = match self.frames.get(&iid) {
            None => return Ok(None),
            Some(InternedFrame::Place(place)) => return Ok(Some(Arc::clone(place))),
            Some(InternedFrame::Numbers { function, mapping, address }) => {
                (function, mapping, *address)
            }
        };
        let module = self.mappings.get(mapping).and_then(|(path, build_id)| {
            Some((
                self.paths.get(path)?,
                self.build_ids.get(build_id).copied().unwrap_or(hash(0, b"")),
            ))
        });
        let name = match self.functions.get(function).filter(|name| !name.is_empty()) {
            Some(name) => name.clone(),
            None => format!("[{}]", module.map_or("unknown", |(file, _)| file)),
        };
        // Many frames can share one long name.
        table.charge(name.len().saturating_sub(4 * ENTRY_BYTES), budget)?;
        let lines =
            module.map(|(file, build_id)| table.at(file, build_id, address, budget)).transpose()?;
        let place =
            Arc::new(CodePlace { outermost: Frame { function: name, ..Frame::default() }, lines });
        self.frames.insert(iid, InternedFrame::Place(Arc::clone(&place)));
        Ok(Some(place))
    }

    /// `None` if it or one of its frames is not defined.
    pub fn stack(
        &mut self,
        iid: u64,
        table: &mut LineTable,
        budget: &Budget,
    ) -> Result<Option<Stack>, Damage> {
        let frames = match self.stacks.get(iid) {
            None => return Ok(None),
            Some((InternedStack::Places(stack), _)) => return Ok(Some(stack.clone())),
            Some((InternedStack::Frames(frames), _)) => frames.clone(),
        };
        let places = frames.iter().rev().map(|frame| self.place(*frame, table, budget));
        let stack = places.collect::<Result<Option<_>, _>>()?.map(Stack);
        if let Some(stack) = &stack
            && let Some((_, charge)) = self.stacks.remove(iid)
        {
            self.stacks.insert(iid, (InternedStack::Places(stack.clone()), charge));
        }
        Ok(stack)
    }
}
