//! Turns track descriptors into tracks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::proto::TrackDescriptor;
use super::rows::{Thread, Track};

const NEVER_MERGES: u32 = 2;
const MERGES_BY_KEY: u32 = 3;

/// Tracks by uuid.
pub type Tracks = HashMap<u64, Arc<Track>>;

/// What the siblings that merge by a key have in common: the parent, and the key in either form.
type MergeGroup<'a> = (Option<u64>, Option<&'a str>, Option<u64>);

fn merge_group(it: &TrackDescriptor) -> Option<MergeGroup<'_>> {
    let group = (it.parent_uuid, it.merge_key.as_deref(), it.merge_key_number);
    (it.merge_behavior == MERGES_BY_KEY).then_some(group)
}

#[derive(Default)]
pub struct Descriptors {
    by_uuid: HashMap<u64, TrackDescriptor>,
    /// The uuids, in the order in which they first came.
    order: Vec<u64>,
}

impl Descriptors {
    pub fn add(&mut self, mut new: TrackDescriptor) {
        assert_ne!(new.uuid, 0, "a track has no uuid");
        let has_key = new.merge_key.is_some() || new.merge_key_number.is_some();
        assert_eq!(has_key, new.merge_behavior == MERGES_BY_KEY, "merge key and behavior: {new:?}");
        let Some(old) = self.by_uuid.get_mut(&new.uuid) else {
            self.order.push(new.uuid);
            self.by_uuid.insert(new.uuid, new);
            return;
        };
        // A second description may rename some sorts of track. It can change nothing else.
        if let (Some(old), Some(new)) = (&mut old.thread, &mut new.thread) {
            // One without a name leaves the name as it is.
            if new.name.is_none() {
                new.name.clone_from(&old.name);
            }
            old.name.clone_from(&new.name);
        } else if let (Some(old), Some(new)) = (&mut old.process, &new.process) {
            old.name.clone_from(&new.name);
        } else if old.merge_behavior == NEVER_MERGES {
            old.name.clone_from(&new.name);
        }
        assert_eq!(*old, new, "a track is described in two ways");
    }

    pub fn assert_is_counter(&self, uuid: u64) {
        let is_counter = self.by_uuid.get(&uuid).is_some_and(|it| it.counter.is_some());
        assert!(is_counter, "track {uuid} has a sample before it is described as a counter");
    }

    fn in_order(&self) -> impl DoubleEndedIterator<Item = &TrackDescriptor> {
        self.order.iter().map(|uuid| &self.by_uuid[uuid])
    }

    pub fn processes(&self) -> BTreeMap<u32, String> {
        let processes = self.in_order().filter_map(|it| it.process.clone());
        processes.map(|it| (it.pid, it.name.unwrap_or_default())).collect()
    }

    pub fn resolve(&self) -> Tracks {
        let named = self.in_order().rev().filter_map(|it| merge_group(it).zip(it.name.as_deref()));
        let (group_names, mut tracks) = (named.collect(), Tracks::new());
        self.order.iter().for_each(|uuid| _ = self.track(*uuid, &group_names, &mut tracks, 0));
        tracks
    }

    fn track(
        &self,
        uuid: u64,
        group_names: &HashMap<MergeGroup<'_>, &str>,
        tracks: &mut Tracks,
        descendants: usize,
    ) -> Arc<Track> {
        if let Some(track) = tracks.get(&uuid) {
            return Arc::clone(track);
        }
        assert!(descendants < 100, "track {uuid} is its own ancestor");
        let it = self.by_uuid.get(&uuid);
        let it = it.unwrap_or_else(|| panic!("the parent track {uuid} is never described"));
        let parent = it.parent_uuid.map(|it| self.track(it, group_names, tracks, descendants + 1));
        let thread = it.thread.clone().map(|it| Thread {
            pid: it.pid,
            tid: it.tid,
            name: it.name.unwrap_or_default(),
        });
        let group_name = || group_names.get(&merge_group(it)?).copied();
        let unit = it.counter.as_ref().and_then(|counter| {
            assert_eq!(counter.unit_multiplier, None, "the decoder does not scale counters");
            let known = ["ns", "count", "bytes"].get((counter.unit as usize).wrapping_sub(1));
            known.map(|name| (*name).to_owned()).or(counter.unit_name.clone())
        });
        let own_pid = it.process.as_ref().map(|it| it.pid).or(thread.as_ref().map(|it| it.pid));
        let track = Arc::new(Track {
            uuid,
            name: it.name.as_deref().or_else(group_name).unwrap_or_default().to_owned(),
            pid: own_pid.or(parent.as_ref().and_then(|parent| parent.pid)),
            parent: parent.filter(|parent| self.by_uuid[&parent.uuid].process.is_none()),
            thread,
            rank: it.rank,
            never_merges: it.merge_behavior == NEVER_MERGES,
            unit,
        });
        tracks.insert(uuid, Arc::clone(&track));
        track
    }
}
