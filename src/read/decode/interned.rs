//! What a sequence's packets refer to by number.

use std::sync::Arc;

use foldhash::HashMap;

use super::Label;
use super::gpu::GpuNames;
use super::stacks::Code;
use crate::read::packets::Damage;
use crate::read::recent::Recent;
use crate::read::value::Key;
use crate::read::wire::{fields, number, pick, text};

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
    pub fn add(&mut self, data: &[u8]) -> Result<(), Damage> {
        // solco interns all its own keys at once, each with and without its prefix.
        let mut keys = fields(data).flatten().filter(|field| field.number == 3);
        let mut next_is = |key: &[u8]| keys.next().is_some_and(|field| field.body.ends_with(key));
        let has_own_keys = next_is(b"\x07task_id") && next_is(b"solco.task_id");
        for field in fields(data) {
            let field = field?;
            let table = match field.number {
                1 => &mut self.categories,
                2 => &mut self.names,
                29 => &mut self.texts,
                3 => {
                    let [iid, name] = pick(field.body, [1, 2])?;
                    self.keys.entry(number(iid)).or_insert_with(|| {
                        self.bytes += ENTRY_BYTES + field.body.len();
                        Arc::new(Key { text: text(name), is_own: has_own_keys })
                    });
                    continue;
                }
                5..=7 | 17 | 19 => {
                    self.bytes += self.code.get_or_insert_default().add(field)?
                        * (ENTRY_BYTES + field.body.len());
                    continue;
                }
                23 | 24 => {
                    self.gpu.get_or_insert_default().add(field)?;
                    continue;
                }
                _ => continue,
            };
            let [iid, name] = pick(field.body, [1, 2])?;
            table.entry(number(iid)).or_insert_with(|| {
                self.bytes += ENTRY_BYTES + field.body.len();
                text(name)
            });
        }
        Ok(())
    }
}
