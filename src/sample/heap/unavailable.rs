//! Stands in for the heap profile without the `heap` feature. A request for one is refused before this.

use solco_stacks::symbols::Symbols;
use solco_stacks::targets::Targets;

use super::code_table::CodeTable;
use super::shared::SamplerStatus;
use crate::record::recorder::Recorder;

pub(super) enum HeapDump {}

pub(super) struct HeapLedger;

impl HeapLedger {
    pub fn start(_: &Recorder) -> Self {
        Self
    }

    pub fn collect(&mut self, _: &mut Targets, _: &Recorder, _: &SamplerStatus) {}

    pub fn dump(&mut self, _: bool) -> Option<HeapDump> {
        None
    }

    pub fn finish(self) -> Option<HeapDump> {
        None
    }
}

#[derive(Default)]
pub(super) struct HeapEntries {}

impl HeapEntries {
    pub fn write(
        &mut self,
        dump: HeapDump,
        _: &mut CodeTable<'_>,
        _: &mut Symbols,
        _: &Recorder,
        _: &SamplerStatus,
    ) {
        match dump {}
    }
}
