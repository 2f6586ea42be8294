//! What a sequence's packets refer to by number.

use std::sync::Arc;

use foldhash::HashMap;
// Each of the tables of texts has these two numbers.
use solco_format::field::event_name::{IID, NAME};
use solco_format::field::interned_data;
use solco_format::vocabulary::{self, key};
use solco_format::wire::{Damage, body, fields, number, pick, text};

use super::Label;
use super::gpu::GpuNames;
use super::stacks::Code;
use crate::budget::Budget;
use crate::recent::Recent;
use crate::value::Key;

/// About what a table's entry takes besides its text.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Interned {
    pub categories: HashMap<u64, Box<str>>,
    pub names: HashMap<u64, Box<str>>,
    pub keys: HashMap<u64, Arc<Key>>,
    pub texts: HashMap<u64, Box<str>>,
    /// By the iids of a name and a category.
    pub labels: Recent<(u64, u64), Arc<Label>, { 1 << 15 }>,
    /// The sums of incremental counters, by the uuid of their track.
    pub sums: HashMap<u64, f64>,
    pub code: Option<Box<Code>>,
    pub gpu: Option<Box<GpuNames>>,
    /// About how much memory all this takes.
    pub bytes: usize,
}

impl Interned {
    /// Takes in an InternedData. As in the viewer, an iid keeps its first meaning.
    pub fn add(&mut self, data: &[u8], budget: &Budget) -> Result<(), Damage> {
        // solco interns all its own keys at once, each with and without its prefix.
        let keys =
            fields(data).flatten().filter(|it| it.number == interned_data::DEBUG_ANNOTATION_NAMES);
        let mut names = keys.map(|key| pick(key.body, [NAME]).map_or(&[][..], |[name]| body(name)));
        let task_id = Some(key::TASK_ID.as_bytes());
        let has_own_keys = names.next() == task_id
            && names.next().and_then(|it| it.strip_prefix(vocabulary::OWN_PREFIX.as_bytes()))
                == task_id;
        for field in fields(data) {
            let field = field?;
            let table = match field.number {
                interned_data::EVENT_CATEGORIES => &mut self.categories,
                interned_data::EVENT_NAMES => &mut self.names,
                interned_data::DEBUG_ANNOTATION_STRING_VALUES => &mut self.texts,
                interned_data::DEBUG_ANNOTATION_NAMES => {
                    let [iid, name] = pick(field.body, [IID, NAME])?;
                    self.keys.entry(number(iid)).or_insert_with(|| {
                        self.bytes += ENTRY_BYTES + field.body.len();
                        let text: Box<str> = text(name);
                        Arc::new(Key {
                            is_own: has_own_keys || text.starts_with(vocabulary::OWN_PREFIX),
                            text,
                        })
                    });
                    continue;
                }
                interned_data::FUNCTION_NAMES
                | interned_data::FRAMES
                | interned_data::CALLSTACKS
                | interned_data::MAPPING_PATHS
                | interned_data::MAPPINGS => {
                    self.bytes += self.code.get_or_insert_default().add(field, budget)?
                        * (ENTRY_BYTES + field.body.len());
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
                self.bytes += ENTRY_BYTES + field.body.len();
                text(name)
            });
        }
        Ok(())
    }
}
