//! A map for keys that are already hashes, or nearly so. A hit costs a multiplication and a load.

use solco_format::hash::{SPREAD, mix};

use crate::record::layout::Word;

#[inline(always)]
pub(super) fn mix_all(state: u64, words: &[Word]) -> u64 {
    words.iter().fold(state, |state, word| mix(state, u64::from_ne_bytes(*word)))
}

/// Open addressing, at most half full. Key 0 marks a free slot, so it is never found.
pub(super) struct KeyMap<V> {
    slots: Vec<(u64, V)>,
    len: usize,
}

#[inline(always)]
fn home(key: u64) -> usize {
    (key.wrapping_mul(SPREAD) >> 44) as usize
}

/// Finds the keys that are in the slot that they would choose, as most are.
pub(super) struct FirstChoices<'a, V> {
    slots: &'a [(u64, V)],
    mask: usize,
}

impl<'a, V> FirstChoices<'a, V> {
    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<&'a V> {
        let (found, value) = self.slots.get(home(key) & self.mask)?;
        (*found == key).then_some(value)
    }
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { slots: Vec::new(), len: 0 }
    }
}

impl<V: Default> KeyMap<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The slots, for a caller that looks up many keys.
    pub fn first_choices(&self) -> FirstChoices<'_, V> {
        FirstChoices { slots: &self.slots, mask: self.slots.len().wrapping_sub(1) }
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<&V> {
        let (mut at, mask) = (home(key), self.slots.len().wrapping_sub(1));
        loop {
            match self.slots.get(at & mask)? {
                (0, _) => return None,
                (found, value) if *found == key => return Some(value),
                _ => at += 1,
            }
        }
    }

    /// Adds a key that the map does not have.
    pub fn insert(&mut self, key: u64, value: V) {
        if 2 * self.len >= self.slots.len() {
            let slots = std::iter::repeat_with(Default::default).take((4 * self.len).max(64));
            let earlier = std::mem::replace(self, Self { slots: slots.collect(), len: 0 });
            earlier.slots.into_iter().for_each(|(key, value)| self.insert(key, value));
        }
        let home = home(key) & (self.slots.len() - 1);
        let (before, after) = self.slots.split_at_mut(home);
        if key != 0
            && let Some(free) = after.iter_mut().chain(before).find(|slot| slot.0 == 0)
        {
            *free = (key, value);
            self.len += 1;
        }
    }
}
