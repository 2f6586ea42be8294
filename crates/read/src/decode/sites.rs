//! Gives the events of a sequence that have the same name, category and track the same `Site`.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::quality::RandomState;
use solco_format::wire::Damage;

use crate::event::{Block, Site, Track};
use crate::recent::Recent;

/// Stands for a name and a category, as their iids or as a hash.
pub(super) type LabelKey = (u64, u64);

#[derive(Default)]
pub(super) struct Sites {
    /// By a label and the address of a track. Each has its index in the latest block that has it.
    known: Recent<(LabelKey, usize), (Arc<Site>, u32), { 1 << 14 }>,
    hasher: RandomState,
}

impl Sites {
    pub fn key_of(&self, label: impl Hash) -> LabelKey {
        (self.hasher.hash_one(label), u64::MAX)
    }

    /// The site's index in `block`, unless it is new.
    #[inline(always)]
    pub fn known_index(
        &mut self,
        label: LabelKey,
        track: &Arc<Track>,
        block: &mut Block,
    ) -> Option<u32> {
        let (site, index) = self.known.get_mut((label, Arc::as_ptr(track).addr()))?;
        if !block.sites.get(*index as usize).is_some_and(|it| Arc::ptr_eq(it, site)) {
            *index = block.sites.len() as u32;
            block.sites.push(Arc::clone(site));
        }
        Some(*index)
    }

    /// The same for any. `make` gives a new one, and whether later events may have it too.
    pub fn index(
        &mut self,
        label: LabelKey,
        track: &Arc<Track>,
        block: &mut Block,
        make: impl FnOnce() -> Result<(Arc<Site>, bool), Damage>,
    ) -> Result<u32, Damage> {
        if let Some(index) = self.known_index(label, track, block) {
            return Ok(index);
        }
        let (site, is_lasting) = make()?;
        Ok(self.add(is_lasting.then_some((label, Arc::as_ptr(track).addr())), site, block))
    }

    #[cold]
    fn add(&mut self, key: Option<(LabelKey, usize)>, site: Arc<Site>, block: &mut Block) -> u32 {
        let index = block.sites.len() as u32;
        key.into_iter().for_each(|key| self.known.insert(key, (Arc::clone(&site), index)));
        block.sites.push(site);
        index
    }
}
