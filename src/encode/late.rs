//! Arguments that wait for the end of their scope.

use super::scope_stack::MAX_WAITING;
use crate::record::layout::{Header, Word};
use crate::record::reader::FieldReader;

#[derive(Default)]
pub(super) struct LateArguments {
    /// Each one's scope and length.
    entries: Vec<(Header, usize)>,
    words: Vec<Word>,
}

/// The first field, which is the key.
fn key(words: &[Word]) -> Option<(u64, &[Word])> {
    FieldReader(words).next().map(|key| (key.label.0, key.body))
}

impl LateArguments {
    /// Returns false if there is no room.
    pub fn add(&mut self, scope: Header, fields: &[Word]) -> bool {
        // A loop that sets one key again and again must not pile up values.
        self.remove_if(|owner, words| owner == scope && key(words) == key(fields));
        let has_room = self.entries.len() < MAX_WAITING;
        if has_room {
            self.entries.push((scope, fields.len()));
            self.words.extend_from_slice(fields);
        }
        has_room
    }

    /// The fields of each of `scope`'s arguments.
    #[inline]
    pub fn of(&self, scope: Header) -> impl Iterator<Item = &[Word]> {
        let mut rest = self.words.as_slice();
        self.entries
            .iter()
            .filter_map(move |&(owner, len)| rest.split_off(..len).filter(|_| owner == scope))
    }

    #[inline]
    pub fn remove(&mut self, scope: Header) {
        self.remove_if(|owner, _| owner == scope);
    }

    #[inline(always)]
    fn remove_if(&mut self, is_meant: impl Fn(Header, &[Word]) -> bool) {
        let (mut from, mut to) = (0, 0);
        self.entries.retain(|&(owner, len)| {
            let stays = !is_meant(owner, &self.words[from..from + len]);
            if stays && from != to {
                self.words.copy_within(from..from + len, to);
            }
            (from, to) = (from + len, if stays { to + len } else { to });
            stays
        });
        self.words.truncate(to);
    }
}
