//! Names the heap profile's stacks, and writes each one's running totals as a record.

use std::collections::{BTreeSet, HashMap};

use solco_format::code::Frame;
use solco_stacks::symbols::Symbols;

use super::{HeapDump, Totals, add};
use crate::record::field::Fixed;
use crate::record::layout::{Header, Kind, Tag, flag};
use crate::record::recorder::Recorder;
use crate::sample::code_table::CodeTable;
use crate::sample::shared::SamplerStatus;

/// An output that was blocked has missed totals, and a stack's may never change again.
const REPEAT_NANOS: u64 = 5_000_000_000;

#[derive(Default)]
pub(in crate::sample) struct HeapEntries {
    /// The table's id for each of the ledger's stacks. Several can show the same.
    ids: Vec<u32>,
    totals: HashMap<u32, Totals>,
    unwritten: BTreeSet<u32>,
    /// The boot time at which all totals are written again.
    repeat_due: u64,
}

/// The functions between the program's request and the sample.
fn is_allocator(frame: &Frame) -> bool {
    let name = frame.function.trim_start_matches('<');
    name.strip_prefix(crate::heap::MODULE_PATH).is_some_and(|rest| rest.starts_with("::"))
        || frame.is_allocator()
}

impl HeapEntries {
    pub fn write(
        &mut self,
        dump: HeapDump,
        table: &mut CodeTable<'_>,
        symbols: &mut Symbols,
        recorder: &Recorder,
        status: &SamplerStatus,
    ) {
        let most = recorder.max_heap_stacks;
        for stack in &dump.new_stacks {
            let places = table.ids_outside(stack, is_allocator, symbols);
            // The last quarter is kept for stacks that are cut short, which many can share.
            let whole = table.stack(&places, most - most / 4);
            let id = whole.or_else(|| table.stack(&table.shortened(&places), most));
            if whole.is_none() {
                status.problems.note(
                    "the heap profile has too many stacks, so some are cut or shown as `[cut]` alone: a \
                     larger flight recorder has room for more",
                );
            }
            self.ids.push(id.or_else(|| table.cut_stack()).unwrap_or(0));
        }
        for (number, change) in dump.changes {
            let id = self.ids[number as usize];
            add(self.totals.entry(id).or_default(), change);
            self.unwritten.insert(id);
        }
        if dump.is_last || dump.nanos >= self.repeat_due {
            self.repeat_due = dump.nanos + REPEAT_NANOS;
            self.unwritten.extend(self.totals.keys());
        }
        let header = Header::new(Kind::HeapStack, dump.callsite, flag::BOOT_TIME);
        let write = |fields: Option<Fixed<4>>| {
            recorder.wait_for_room_in_common_ring();
            recorder.write_common(header, dump.nanos, &fields)
        };
        let field = |id: u32| Fixed { tag: Tag::HeapTotals, extra: id, body: self.totals[&id] };
        self.unwritten.retain(|id| !write(Some(field(*id))));
        if dump.is_last {
            write(None);
            *self = Self::default();
        }
    }
}
