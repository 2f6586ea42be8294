//! Track descriptors.

use std::sync::Arc;

use foldhash::HashMap;
use solco_format::field::track_descriptor::*;
use solco_format::field::{counter_descriptor, process_descriptor, thread_descriptor};
use solco_format::hash::{hash, mix};
use solco_format::vocabulary;
use solco_format::wire::{Damage, Field, fields, number, pick, text};

use super::SampledThreads;
use crate::Thread;
use crate::budget::Budget;
use crate::event::Track;
use crate::recent::Recent;

const MAX_ANCESTORS: usize = 32;
const MAX_RENAMED: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Tracks {
    /// Processes, threads and counters.
    lasting: Recent<u64, Arc<Track>, { 1 << 17 }>,
    /// The rest, of which each span may have one.
    passing: Recent<u64, Arc<Track>, { 1 << 16 }>,
    /// The latest of those by its descriptor, less the uuid, so that they can share it.
    shared: HashMap<Box<[u8]>, Arc<Track>>,
    /// The threads that have had more than one name, with the last.
    renamed: HashMap<u64, Arc<Track>>,
    /// Whether those are the names at the end of the trace.
    are_names_final: bool,
    /// The uuid of each thread, by its pid and tid.
    threads: Recent<(u32, u64), u64, { 1 << 17 }>,
    /// Those that no descriptor has, by a hash of their pid and their name.
    undescribed: Recent<u64, Arc<Track>, { 1 << 14 }>,
    /// Whether a track was asked for before it was described. Only other producers do that.
    pub has_guessed: bool,
}

impl Tracks {
    pub fn start_again(self) -> Self {
        let Self { lasting, passing, renamed, .. } = self;
        Self { lasting, passing, renamed, are_names_final: true, ..Self::default() }
    }

    /// The track of a thread at the end of what was read, if it has had another name.
    pub fn renamed(&self, track: &Track) -> Option<&Arc<Track>> {
        self.renamed.get(&track.uuid).filter(|_| track.thread.is_some())
    }

    /// A track that has only a name.
    pub fn named(&mut self, name: &str, pid: u32, budget: &Budget) -> Result<Arc<Track>, Damage> {
        let key = hash(pid.into(), name.as_bytes());
        if let Some(track) =
            self.undescribed.get(key).filter(|it| (it.pid, &*it.name) == (pid, name))
        {
            return Ok(Arc::clone(track));
        }
        let track = Track { name: name.to_owned(), pid, ..Track::default() }.charged(budget)?;
        self.undescribed.insert(key, Arc::clone(&track));
        Ok(track)
    }

    /// As in the viewer, a uuid that is not described is a track without a name.
    #[inline(always)]
    pub fn or_unnamed(&mut self, uuid: u64, pid: u32) -> &Arc<Track> {
        if let Some(track) = self.passing.get(uuid).or_else(|| self.lasting.get(uuid)) {
            return track;
        }
        self.has_guessed |= uuid != 0;
        let unnamed = || Arc::new(Track { pid, ..Track::default() });
        self.undescribed.get_or_insert_with(hash(pid.into(), b""), unnamed)
    }

    #[inline(always)]
    pub fn is_thread(&mut self, uuid: u64) -> bool {
        self.lasting.get(uuid).is_some_and(|track| track.thread.is_some())
    }

    #[inline]
    pub fn get(&mut self, uuid: u64) -> Option<&Arc<Track>> {
        let track = self.passing.get(uuid).or_else(|| self.lasting.get(uuid));
        self.has_guessed |= track.is_none() && uuid != 0;
        track
    }

    /// The uuid and the track of a thread that need not have a descriptor. An empty `name` leaves the name as it is.
    pub fn of_thread(
        &mut self,
        pid: u32,
        tid: u64,
        name: &str,
        budget: &Budget,
    ) -> Result<(u64, Arc<Track>), Damage> {
        let uuid = self.threads.get((pid, tid)).copied().unwrap_or(mix(mix(2, pid.into()), tid));
        if let Some(track) = self.lasting.get(uuid).filter(|_| name.is_empty()) {
            return Ok((uuid, Arc::clone(track)));
        }
        let thread = Thread { pid, tid, name: name.to_owned() };
        Ok((uuid, self.add_thread(uuid, thread, Track::default(), budget)?))
    }

    pub fn describe(
        &mut self,
        descriptor: &[u8],
        sampled: &mut SampledThreads,
        budget: &Budget,
    ) -> Result<(u64, Arc<Track>), Damage> {
        let first = fields(descriptor).next().transpose()?.filter(|field| field.number == UUID);
        let rest = first.map(|uuid| &descriptor[uuid.whole.len()..]);
        if let Some(track) = rest.and_then(|rest| self.shared.get(rest)) {
            self.passing.insert(number(first), Arc::clone(track));
            return Ok((number(first), Arc::clone(track)));
        }

        let [uuid, name, static_name, process, thread, parent, counter, merging, text_key] = pick(
            descriptor,
            [
                UUID,
                NAME,
                STATIC_NAME,
                PROCESS,
                THREAD,
                PARENT_UUID,
                COUNTER,
                SIBLING_MERGE_BEHAVIOR,
                SIBLING_MERGE_KEY,
            ],
        )?;
        let (uuid, parent_uuid) = (number(uuid), parent.map(|it| it.value));
        let parent = parent_uuid.and_then(|it| self.get(it)).cloned();
        let higher = parent.iter().flat_map(|it| &it.ancestors).copied();
        let mut track = Track {
            name: text(name.or(static_name)),
            group: parent.as_deref().map(Track::path).unwrap_or_default(),
            ancestors: parent_uuid.into_iter().chain(higher).take(MAX_ANCESTORS).collect(),
            pid: parent.as_ref().map_or(0, |it| it.pid),
            never_merges: number(merging) == SIBLING_MERGE_BEHAVIOR_NONE,
            is_named_by_solco: text_key.is_none(),
            ..Track::default()
        };
        // The sampler may be another process than the thread's.
        track.sleeper = track
            .name
            .rsplit(' ')
            .next()
            .and_then(|tid| tid.parse().ok())
            .filter(|_| [vocabulary::LONG_SLEEPS, vocabulary::WAITS].contains(&&*track.group));
        track.pid = track.sleeper.and_then(|tid| sampled.pid_of(tid)).unwrap_or(track.pid);
        if let Some(thread) = thread {
            let mut thread = thread_of(thread.body)?;
            if thread.name.is_empty() {
                thread.name.clone_from(&track.name);
            }
            return Ok((uuid, self.add_thread(uuid, thread, track, budget)?));
        } else if let Some(process) = process {
            track.pid = number(pick(process.body, [process_descriptor::PID])?[0]) as u32;
        } else if let Some(counter) = counter {
            describe_counter(&mut track, counter)?;
        }
        let track = track.charged(budget)?;
        if process.or(counter).is_some() {
            self.lasting.insert(uuid, Arc::clone(&track));
        } else {
            self.passing.insert(uuid, Arc::clone(&track));
            if self.shared.len() >= 1 << 14 {
                self.shared.clear();
            }
            let rest = rest.filter(|rest| parent.is_some() && rest.len() < 256);
            self.shared.extend(rest.map(|rest| (rest.into(), Arc::clone(&track))));
        }
        Ok((uuid, track))
    }

    /// A second description without a name leaves the name as it is.
    fn add_thread(
        &mut self,
        uuid: u64,
        thread: Thread,
        track: Track,
        budget: &Budget,
    ) -> Result<Arc<Track>, Damage> {
        self.threads.insert((thread.pid, thread.tid), uuid);
        let known = self.lasting.get(uuid).cloned();
        let old_name = known.as_ref().and_then(|it| it.thread.as_ref()).map(|it| &it.name);
        let is_renamed = !thread.name.is_empty() && old_name.is_some_and(|old| *old != thread.name);
        let last = self.renamed.get(&uuid).filter(|_| self.are_names_final);
        let track = match last.or(known.as_ref().filter(|_| !is_renamed && old_name.is_some())) {
            Some(track) => Arc::clone(track),
            None => {
                Track { pid: thread.pid, thread: Some(thread), uuid, ..track }.charged(budget)?
            }
        };
        if is_renamed && (self.renamed.len() < MAX_RENAMED || self.renamed.contains_key(&uuid)) {
            self.renamed.insert(uuid, Arc::clone(&track));
        }
        self.lasting.insert(uuid, Arc::clone(&track));
        Ok(track)
    }
}

/// From a ThreadDescriptor.
pub(super) fn thread_of(descriptor: &[u8]) -> Result<Thread, Damage> {
    let numbers = [thread_descriptor::PID, thread_descriptor::TID, thread_descriptor::THREAD_NAME];
    let [pid, tid, name] = pick(descriptor, numbers)?;
    Ok(Thread { pid: number(pid) as u32, tid: number(tid), name: text(name) })
}

fn describe_counter(track: &mut Track, counter: Field<'_>) -> Result<(), Damage> {
    let [category, unit, multiplier, is_incremental, unit_name] = pick(
        counter.body,
        [
            counter_descriptor::CATEGORIES,
            counter_descriptor::UNIT,
            counter_descriptor::UNIT_MULTIPLIER,
            counter_descriptor::IS_INCREMENTAL,
            counter_descriptor::UNIT_NAME,
        ],
    )?;
    track.category = text(category);
    track.unit = match number(unit) {
        counter_descriptor::UNIT_TIME_NS => "ns".into(),
        counter_descriptor::UNIT_COUNT => "count".into(),
        counter_descriptor::UNIT_SIZE_BYTES => "bytes".into(),
        _ => text(unit_name),
    };
    track.multiplier = Some((number(multiplier) as i64).max(1) as f64);
    track.is_incremental = number(is_incremental) != 0;
    Ok(())
}
