//! Keeps a note of the locks that are waited for, so that a buffer has it if the process is killed.

use prost::Message;
use solco_format::locks::LockPicture;

use super::live::OpenRecord;
use super::notes::Topic;
use crate::record::field::MAX_VALUE_BYTES;
use crate::record::source;

const PERIOD_NANOS: u64 = 100_000_000;

pub(super) struct LockNotes {
    max_bytes: usize,
    /// The boot time of the next look.
    due: u64,
}

impl LockNotes {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes: max_bytes.min(MAX_VALUE_BYTES), due: 0 }
    }

    pub fn hurry(&mut self) {
        self.due = 0;
    }

    /// Replaces its note among `notes`, if that is due at the boot time `now`.
    pub fn update(&mut self, notes: &mut Vec<OpenRecord>, now: u64) {
        if now >= self.due {
            self.due = now + PERIOD_NANOS;
            notes.retain(|note| !Topic::Locks.is_of(note));
            let note = |it: LockPicture| OpenRecord::note(Topic::Locks as u32, &it.encode_to_vec());
            let picture = source::of_drain().iter().find_map(|it| it.waited_locks(self.max_bytes));
            notes.extend(picture.map(note));
        }
    }
}

/// The picture among `records`.
pub(crate) fn picture_in(records: &[OpenRecord]) -> Option<LockPicture> {
    let note = records.iter().find(|it| Topic::Locks.is_of(it))?;
    LockPicture::decode(note.record().fields.next()?.bytes()).ok()
}
