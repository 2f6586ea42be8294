//! A counter for each cause for which GPU stages are missing.

use solco_format::missing_stages::CAUSES;

use crate::record::field::number;
use crate::record::gpu::MissingCounts;
use crate::record::layout::{Header, Kind, Tag, flag};
use crate::record::recorder::Recorder;
use crate::record::{Metadata, registry};
use crate::report::MissingCause;
use crate::{Unit, clock};

#[derive(Default)]
pub(super) struct MissingStageCounters {
    shown: MissingCounts,
    callsites: [Option<u32>; MissingCause::ALL.len()],
}

impl MissingStageCounters {
    pub fn write_changes(&mut self, recorder: &Recorder) {
        for (cause, count) in MissingCause::ALL.into_iter().zip(recorder.gpu.missing()) {
            if count == self.shown[cause as usize] {
                continue;
            }
            let callsite = *self.callsites[cause as usize].get_or_insert_with(|| {
                let (name, file, line, module) =
                    (CAUSES[cause as usize].counter, file!(), line!(), module_path!());
                let metadata = Metadata { category: "solco", name, keys: &[], file, line, module };
                registry::without_forks(|| recorder.table.add(&metadata))
            });
            let header = Header::new(Kind::Counter, callsite, flag::BOOT_TIME);
            let fields = (number(Tag::Unsigned, count), Unit::Count.field());
            recorder.write_common(header, clock::boot_nanos(), &fields);
            self.shown[cause as usize] = count;
        }
    }
}
