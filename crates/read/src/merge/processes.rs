//! Keeps the processes of a merge apart, and their threads' names in place.
//!
//! The viewer knows processes and threads by their ids alone, but two containers can both have a
//! pid 1. The uuid of a process's track is random and lasts for its life, so that tells processes
//! apart here. The first to use an id keeps it, and any other gets a number of its own.

use std::collections::{HashMap, HashSet};

use prost::Message;
use prost::encoding::{bytes, int32, int64, string, uint32, uint64};
use solco_format::field::trace_packet::*;
use solco_format::field::{
    generic_kernel_task_state_event as task_state, interned_data, interned_graphics_context,
    perf_sample, process_descriptor, process_tree, profile_packet, thread_descriptor,
    track_descriptor,
};
use solco_format::proto::{BuiltinClock, ClockSnapshot, ProcessDescriptor, ThreadDescriptor};
use solco_format::vocabulary::{LONG_SLEEPS, WAITS};
use solco_format::wire::{Field, body, number, pick};

use super::for_each_field;

const BOOTTIME: u32 = BuiltinClock::Boottime as u32;
/// Above any id that Linux or macOS gives out, so that the last seven digits are the real id.
const ID_STEP: i64 = 10_000_000;

/// The ids in the merged trace. Pids and tids share one set, as they do in the viewer.
#[derive(Default)]
struct Ids {
    taken: HashSet<i64>,
    /// The last stand-in for each id, so that no search goes over the earlier ones again.
    last_given: HashMap<i64, i64>,
}

impl Ids {
    /// `id` if it is free, and otherwise a stand-in.
    fn claim(&mut self, id: i64) -> i64 {
        if self.taken.insert(id) {
            return id;
        }
        let given = self.last_given.entry(id).or_insert(id);
        loop {
            // `i32::MAX` is prime, so this reaches every pid.
            *given = given.wrapping_add(ID_STEP).rem_euclid(i32::MAX.into());
            if *given != 0 && self.taken.insert(*given) {
                return *given;
            }
        }
    }
}

/// What is known of the input that is being read.
#[derive(Default)]
struct Input {
    /// Its pids, and those that they have in the merged trace.
    pids: HashMap<i32, i32>,
    has_changed_pid: bool,
    /// The same for the tids of its sampled threads, where they differ.
    sampled_tids: HashMap<u64, u64>,
    /// The uuids of the tracks whose children are named after a tid.
    sleep_tracks: HashSet<u64>,
    /// The latest boot time in its clock snapshots.
    nanos: Option<u64>,
}

#[derive(Default)]
pub struct Processes {
    ids: Ids,
    /// The merged trace's pids, by the uuid of the process's track.
    pids: HashMap<u64, i32>,
    /// Its tids, by its pid and the input's tid.
    tids: HashMap<(i32, i64), i64>,
    input: Input,
}

impl Processes {
    pub fn start_input(&mut self) {
        self.input = Input::default();
    }

    /// Appends one field of `packet` to `out`, with the ids that it has in the merged trace.
    #[inline]
    pub fn copy_field(&mut self, packet: &[u8], field: &Field<'_>, out: &mut Vec<u8>) {
        match field.number {
            TRACK_DESCRIPTOR => return self.copy_descriptor(packet, field, out),
            // GPU stages find their process through a pid here.
            INTERNED_DATA if self.input.has_changed_pid => {
                let changes =
                    |context: &[u8]| self.pid_change(context, interned_graphics_context::PID);
                return copy_changed(field, interned_data::GRAPHICS_CONTEXTS, changes, out);
            }
            PROFILE_PACKET if self.input.has_changed_pid => {
                let changes =
                    |dump: &[u8]| self.pid_change(dump, profile_packet::process_heap_samples::PID);
                return copy_changed(field, profile_packet::PROCESS_DUMPS, changes, out);
            }
            PROCESS_TREE => {
                return self.copy_tree(field, out);
            }
            PERF_SAMPLE | GENERIC_KERNEL_TASK_STATE_EVENT
                if !self.input.sampled_tids.is_empty() =>
            {
                return self.copy_sampled(field, out);
            }
            CLOCK_SNAPSHOT => {
                let clocks = ClockSnapshot::decode(field.body).unwrap_or_default().clocks;
                let boot = clocks.iter().find(|clock| clock.clock_id() == BOOTTIME);
                self.input.nanos = self.input.nanos.max(boot.map(|clock| clock.timestamp()));
            }
            _ => {}
        }
        out.extend_from_slice(field.whole);
    }

    fn copy_descriptor(&mut self, packet: &[u8], field: &Field<'_>, out: &mut Vec<u8>) {
        let numbers = [track_descriptor::UUID, track_descriptor::PROCESS, track_descriptor::THREAD];
        match pick(field.body, numbers).unwrap_or_default() {
            [uuid, Some(process), _] => {
                copy_changed(
                    field,
                    process.number,
                    |it| self.process_changes(number(uuid), it),
                    out,
                );
            }
            [_, _, Some(thread)] => {
                copy_changed(field, thread.number, |it| self.thread_changes(it), out)
            }
            _ => return self.copy_other_descriptor(field, out),
        }
        self.add_time(packet, out);
    }

    /// The reader finds the thread of a sleep by the tid in its track's name.
    fn copy_other_descriptor(&mut self, field: &Field<'_>, out: &mut Vec<u8>) {
        use track_descriptor::{NAME, PARENT_UUID, UUID};

        let [uuid, name, parent] = pick(field.body, [UUID, NAME, PARENT_UUID]).unwrap_or_default();
        let name = str::from_utf8(body(name)).unwrap_or_default();
        if [LONG_SLEEPS, WAITS].contains(&name) && self.input.sleep_tracks.len() < 1 << 16 {
            self.input.sleep_tracks.insert(number(uuid));
        }
        let renamed =
            name.rsplit_once(' ').filter(|_| self.input.sleep_tracks.contains(&number(parent)));
        let Some((thread, tid)) = renamed.and_then(|(thread, tid)| {
            Some((thread, self.input.sampled_tids.get(&tid.parse().ok()?)?))
        }) else {
            return out.extend_from_slice(field.whole);
        };
        let mut descriptor = Vec::new();
        for_each_field(field.body, |it| match it.number {
            NAME => string::encode(NAME, &format!("{thread} {tid}"), &mut descriptor),
            _ => descriptor.extend_from_slice(it.whole),
        });
        bytes::encode(field.number, &descriptor, out);
    }

    /// Each session gives a thread a new track. The viewer takes that for a new thread, and gives a
    /// name to the newest thread with that tid. It reads a packet without a time after all that
    /// comes before it in the file, so the names of an earlier session would go to a later one.
    fn add_time(&self, packet: &[u8], out: &mut Vec<u8>) {
        let mut has_time = false;
        for_each_field(packet, |field| {
            has_time |= matches!(field.number, TIMESTAMP | TIMESTAMP_CLOCK_ID)
        });
        if let Some(nanos) = self.input.nanos.filter(|_| !has_time) {
            uint64::encode(TIMESTAMP, &nanos, out);
            uint32::encode(TIMESTAMP_CLOCK_ID, &BOOTTIME, out);
        }
    }

    fn process_changes(&mut self, uuid: u64, process: &[u8]) -> Vec<u8> {
        let process = ProcessDescriptor::decode(process).unwrap_or_default();
        let (own_pid, name) = (process.pid(), process.process_name());
        // What one input shows as one process stays so.
        let known = self.pids.get(&uuid).or(self.input.pids.get(&own_pid)).copied();
        let pid = known.unwrap_or_else(|| self.ids.claim(own_pid.into()) as i32);
        self.pids.insert(uuid, pid);
        self.input.pids.insert(own_pid, pid);
        // The main thread is the one whose tid is the pid.
        self.tids.insert((pid, own_pid.into()), pid.into());

        let mut changes = Vec::new();
        if pid != own_pid {
            self.input.has_changed_pid = true;
            int32::encode(process_descriptor::PID, &pid, &mut changes);
            // Unless an earlier merge has added it.
            if !name.contains(" (pid ") {
                let name = format!("{name} (pid {own_pid})");
                string::encode(process_descriptor::PROCESS_NAME, &name, &mut changes);
            }
        }
        changes
    }

    fn thread_changes(&mut self, thread: &[u8]) -> Vec<u8> {
        let (thread, mut changes) =
            (ThreadDescriptor::decode(thread).unwrap_or_default(), Vec::new());
        if let Some(&pid) = self.input.pids.get(&thread.pid()) {
            int32::encode(thread_descriptor::PID, &pid, &mut changes);
            int64::encode(thread_descriptor::TID, &self.tid_in(pid, thread.tid()), &mut changes);
        }
        changes
    }

    /// The merged trace's id for the input's thread `tid`, which is in the merged trace's process `pid`.
    fn tid_in(&mut self, pid: i32, tid: i64) -> i64 {
        *self.tids.entry((pid, tid)).or_insert_with(|| self.ids.claim(tid))
    }

    fn copy_tree(&mut self, tree: &Field<'_>, out: &mut Vec<u8>) {
        let mut with_threads = Vec::new();
        let changes = |thread: &[u8]| self.sampled_thread_changes(thread);
        copy_changed(tree, process_tree::THREADS, changes, &mut with_threads);
        for_each_field(&with_threads, |tree| {
            let changes = |process: &[u8]| self.pid_change(process, process_tree::process::PID);
            copy_changed(&tree, process_tree::PROCESSES, changes, out);
        });
    }

    /// For a thread of a ProcessTree, which the sampler writes before that thread's first sample or state.
    fn sampled_thread_changes(&mut self, thread: &[u8]) -> Vec<u8> {
        let numbers = [process_tree::thread::TID, process_tree::thread::TGID];
        let ([tid, own_pid], mut changes) =
            (pick(thread, numbers).unwrap_or_default().map(number), Vec::new());
        if let Some(&pid) = self.input.pids.get(&(own_pid as i32)) {
            let new = self.tid_in(pid, tid as i64);
            if (pid as u64, new as u64) != (own_pid, tid) {
                self.input.sampled_tids.insert(tid, new as u64);
            }
            int64::encode(process_tree::thread::TID, &new, &mut changes);
            int32::encode(process_tree::thread::TGID, &pid, &mut changes);
        }
        changes
    }

    fn copy_sampled(&self, outer: &Field<'_>, out: &mut Vec<u8>) {
        let mut body = Vec::new();
        for_each_field(outer.body, |field| {
            let id = field.value;
            let new = match (outer.number, field.number) {
                (PERF_SAMPLE, perf_sample::TID)
                | (GENERIC_KERNEL_TASK_STATE_EVENT, task_state::TID) => {
                    self.input.sampled_tids.get(&id).copied()
                }
                (PERF_SAMPLE, perf_sample::PID) => {
                    self.input.pids.get(&(id as i32)).map(|pid| *pid as u64)
                }
                _ => None,
            };
            match new {
                Some(id) => uint64::encode(field.number, &id, &mut body),
                None => body.extend_from_slice(field.whole),
            }
        });
        bytes::encode(outer.number, &body, out);
    }

    /// The new field for a `message` whose field `number` is a pid.
    fn pid_change(&self, message: &[u8], number: u32) -> Vec<u8> {
        let mut change = Vec::new();
        for_each_field(message, |field| {
            let old = Some(field.value).filter(|_| field.number == number);
            if let Some(pid) = old.and_then(|old| self.input.pids.get(&(old as i32))) {
                int32::encode(number, pid, &mut change);
            }
        });
        change
    }
}

/// Appends the message `outer` to `out`. In each message `number` inside it, the fields that
/// `changes` gives take the place of those with the same numbers. All else stays as it is.
fn copy_changed(
    outer: &Field<'_>,
    number: u32,
    mut changes: impl FnMut(&[u8]) -> Vec<u8>,
    out: &mut Vec<u8>,
) {
    let mut body = Vec::new();
    for_each_field(outer.body, |inner| {
        if inner.number != number {
            return body.extend_from_slice(inner.whole);
        }
        let (mut message, mut replaced) = (changes(inner.body), Vec::new());
        for_each_field(&message, |field| replaced.push(field.number));
        for_each_field(inner.body, |field| {
            if !replaced.contains(&field.number) {
                message.extend_from_slice(field.whole);
            }
        });
        bytes::encode(number, &message, &mut body);
    });
    bytes::encode(outer.number, &body, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stand_ins_stay_distinct_pids_however_many_there_are() {
        let mut ids = Ids::default();
        let given: Vec<_> = (0..10_000).map(|_| ids.claim(1)).collect();
        assert_eq!(given[..3], [1, 10_000_001, 20_000_001]);
        assert!(given.iter().all(|id| (1..=i32::MAX.into()).contains(id)));
        assert_eq!(given.iter().collect::<HashSet<_>>().len(), given.len());
        assert!(!given.contains(&ids.claim(10_000_001)));
    }
}
