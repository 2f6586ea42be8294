//! What a sequence's packets refer to by number.

use foldhash::HashMap;
// Each of the tables of texts has these two numbers.
use solco_format::field::event_name::{IID, NAME};
use solco_format::field::interned_data;
use solco_format::vocabulary::{self, key};
use solco_format::wire::{Damage, body, fields, number, pick, text};

use super::annotations::Meaning;
use super::code::Code;
use super::gpu::GpuNames;
use super::sites::Sites;
use crate::budget::Budget;
use crate::event::{Key, Syntax};

/// About what a table's entry takes besides its text.
const ENTRY_BYTES: usize = 64;
/// Producers count their iids up from 1, so keys up to this one are looked up in a list.
const LISTED_KEYS: u64 = 1 << 12;

#[derive(Default)]
pub(super) struct Interned {
    pub categories: HashMap<u64, Box<str>>,
    pub names: HashMap<u64, Box<str>>,
    /// Has the keys and texts of arguments, and the charge for all that is interned.
    pub syntax: Syntax,
    listed_keys: Vec<Option<Meaning>>,
    other_keys: HashMap<u64, Meaning>,
    pub sites: Sites,
    /// The uuid of the sequence's own track.
    pub writer: u64,
    /// The sums of incremental counters, by the uuid of their track.
    pub sums: HashMap<u64, f64>,
    pub code: Option<Box<Code>>,
    pub gpu: Option<Box<GpuNames>>,
}

impl Interned {
    pub fn new(is_solcos: bool) -> Self {
        Self {
            syntax: Syntax::Annotations { names: Default::default(), is_solcos },
            ..Self::default()
        }
    }

    /// `None` if the key is not defined.
    #[inline(always)]
    pub fn meaning(&self, key: u64) -> Option<Meaning> {
        match self.listed_keys.get(key as usize).filter(|_| key < LISTED_KEYS) {
            Some(meaning) => *meaning,
            None => self.other_keys.get(&key).copied(),
        }
    }

    /// Takes in an InternedData. As in the viewer, an iid keeps its first meaning.
    pub fn add(&mut self, data: &[u8], budget: &Budget) -> Result<(), Damage> {
        // solco writes one of these for each row of the log panel.
        if fields(data).all(|it| it.is_ok_and(|it| it.number == interned_data::LOG_MESSAGE_BODY)) {
            return Ok(());
        }
        let Some(mut arguments) = self.syntax.names() else { return Ok(()) };
        let (has_own_keys, mut bytes) = (has_own_keys(data), 0);
        for field in fields(data) {
            let field = field?;
            let table = match field.number {
                interned_data::EVENT_CATEGORIES => &mut self.categories,
                interned_data::EVENT_NAMES => &mut self.names,
                interned_data::DEBUG_ANNOTATION_STRING_VALUES => &mut arguments.texts,
                interned_data::DEBUG_ANNOTATION_NAMES => {
                    let [iid, name] = pick(field.body, [IID, NAME])?;
                    let iid = number(iid);
                    arguments.keys.entry(iid).or_insert_with(|| {
                        let text: std::sync::Arc<str> = text(name);
                        let is_own = has_own_keys || text.starts_with(vocabulary::OWN_PREFIX);
                        let (meaning, listed) = (Meaning::of(&text, is_own), &mut self.listed_keys);
                        bytes += ENTRY_BYTES + field.body.len();
                        if iid < LISTED_KEYS {
                            bytes += (iid as usize).saturating_sub(listed.len());
                            listed.resize(listed.len().max(iid as usize + 1), None);
                            listed[iid as usize] = Some(meaning);
                        } else {
                            self.other_keys.insert(iid, meaning);
                        }
                        Key { text, is_own }
                    });
                    continue;
                }
                interned_data::FUNCTION_NAMES
                | interned_data::FRAMES
                | interned_data::CALLSTACKS
                | interned_data::BUILD_IDS
                | interned_data::MAPPING_PATHS
                | interned_data::MAPPINGS => {
                    let entries = self.code.get_or_insert_default().add(field, budget)?;
                    bytes += entries * (ENTRY_BYTES + field.body.len());
                    continue;
                }
                interned_data::GRAPHICS_CONTEXTS | interned_data::GPU_SPECIFICATIONS => {
                    self.gpu.get_or_insert_default().add(field, budget)?;
                    continue;
                }
                _ => continue,
            };
            let [iid, name] = pick(field.body, [IID, NAME])?;
            table.entry(number(iid)).or_insert_with(|| {
                bytes += ENTRY_BYTES + field.body.len();
                text(name)
            });
            budget.check(bytes)?;
        }
        arguments.charge.get_or_insert_with(|| budget.open_charge()).add(bytes)
    }
}

/// solco interns all its own keys at once, each with and without its prefix.
fn has_own_keys(data: &[u8]) -> bool {
    let keys =
        fields(data).flatten().filter(|it| it.number == interned_data::DEBUG_ANNOTATION_NAMES);
    let mut names = keys.map(|key| pick(key.body, [NAME]).map_or(&[][..], |[name]| body(name)));
    let task_id = Some(key::TASK_ID.as_bytes());
    names.next() == task_id
        && names.next().and_then(|it| it.strip_prefix(vocabulary::OWN_PREFIX.as_bytes())) == task_id
}
