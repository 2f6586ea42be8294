//! The living threads of a session, and the names that the system had for them when last asked.
//!
//! Nothing tells solco that a thread was renamed. So the drain looks now and then, and a thread
//! looks as it exits. A new name goes into the trace as a second `ThreadStart` with the same id.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::os;
use crate::record::field::{Fields, MAX_NAME_BYTES, number, text};
use crate::record::layout::{BARE_WORDS, Header, Kind, Tag, Word};

#[derive(Clone)]
pub(crate) struct RingOwner {
    /// solco's id for it, and the system's.
    pub id: u64,
    pub tid: u64,
    /// The position of its first `ThreadStart` in its ring.
    pub start: u64,
    pub system_name: String,
}

impl RingOwner {
    /// The fields of a `ThreadStart` that gives it `name`.
    pub fn fields<'a>(&self, name: &'a str) -> impl Fields + use<'a> {
        ((number(Tag::Unsigned, self.id), number(Tag::Unsigned, self.tid)), text(Tag::Name, name))
    }

    /// The record that gives it the system's name.
    pub fn renaming(&self) -> Vec<Word> {
        let fields = self.fields(&self.system_name);
        let words = BARE_WORDS + fields.words(MAX_NAME_BYTES);
        let header = Header::new(Kind::ThreadStart, 0, 0).with_words(words);
        let mut bytes = [header.0, 0].map(u64::to_ne_bytes).concat();
        fields.put(&mut bytes, MAX_NAME_BYTES);
        bytes.as_chunks().0.to_vec()
    }
}

/// By ring.
#[derive(Default)]
pub(crate) struct Roster(Mutex<BTreeMap<usize, RingOwner>>);

impl Roster {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, RingOwner>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, ring: usize, thread: RingOwner) {
        self.lock().insert(ring, thread);
    }

    /// Called by a thread before it writes its `ThreadEnd`.
    pub fn remove(&self, ring: usize) -> Option<RingOwner> {
        self.lock().remove(&ring)
    }

    /// The thread of `ring`, if it has a new name and its start lies before `drained`.
    pub fn find_renamed(&self, ring: usize, drained: u64) -> Option<RingOwner> {
        let known = self.lock().get(&ring).filter(|thread| thread.start < drained)?.clone();
        let name = os::system_name_of(known.tid).filter(|name| *name != known.system_name)?;
        let mut threads = self.lock();
        let thread = threads.get_mut(&ring).filter(|thread| thread.id == known.id)?;
        thread.system_name = name;
        Some(thread.clone())
    }
}
