//! Keeps the processes of a merge apart, and their threads' names in place.
//!
//! The viewer knows processes and threads by their ids alone, but two containers can both have a
//! pid 1. The uuid of a process's track is random and lasts for its life, so that tells processes
//! apart here. The first to use an id keeps it, and any other gets a number of its own.

use std::collections::{HashMap, HashSet};

use prost::Message;
use prost::encoding::{bytes, int32, int64, string, uint32, uint64};

use crate::packets::{Field, for_each_field};

// Fields of TracePacket.
const PROCESS_TREE: u32 = 2;
const CLOCK_SNAPSHOT: u32 = 6;
const TIMESTAMP: u32 = 8;
const INTERNED_DATA: u32 = 12;
const PROFILE_PACKET: u32 = 37;
const CLOCK_ID: u32 = 58;
const TRACK_DESCRIPTOR: u32 = 60;
const PERF_SAMPLE: u32 = 66;
const TASK_STATE: u32 = 117;
// Of TrackDescriptor, and of the two messages in it.
const PROCESS: u32 = 3;
const THREAD: u32 = 4;
const PID: u32 = 1;
const TID: u32 = 2;
const PROCESS_NAME: u32 = 6;
// Of InternedData, and of the message in it.
const GRAPHICS_CONTEXT: u32 = 23;
const CONTEXT_PID: u32 = 2;
// Of ProfilePacket. The message in it has a `PID` too.
const PROCESS_DUMP: u32 = 5;

const BOOTTIME: u32 = 6;
/// Above any id that Linux or macOS gives out, so that the last seven digits are the real id.
const ID_STEP: i64 = 10_000_000;

#[derive(Message)]
struct Descriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(message, optional, tag = "3")]
    process: Option<Process>,
    #[prost(message, optional, tag = "4")]
    thread: Option<Thread>,
}

#[derive(Message)]
struct Process {
    #[prost(int32, tag = "1")]
    pid: i32,
    #[prost(string, tag = "6")]
    name: String,
}

#[derive(Message)]
struct Thread {
    #[prost(int32, tag = "1")]
    pid: i32,
    #[prost(int64, tag = "2")]
    tid: i64,
}

#[derive(Message)]
struct Tree {
    #[prost(message, optional, tag = "2")]
    thread: Option<SampledThread>,
}

#[derive(Message)]
struct SampledThread {
    #[prost(int32, tag = "1")]
    tid: i32,
    #[prost(int32, tag = "3")]
    pid: i32,
}

#[derive(Message)]
struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    clocks: Vec<Clock>,
}

#[derive(Message)]
struct Clock {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint64, tag = "2")]
    nanos: u64,
}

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
                let changes = |context: &[u8]| self.pid_change(context, CONTEXT_PID);
                return copy_changed(field, GRAPHICS_CONTEXT, changes, out);
            }
            PROFILE_PACKET if self.input.has_changed_pid => {
                return copy_changed(field, PROCESS_DUMP, |dump| self.pid_change(dump, PID), out);
            }
            PROCESS_TREE => return self.copy_tree(field, out),
            PERF_SAMPLE | TASK_STATE if !self.input.sampled_tids.is_empty() => {
                return self.copy_sampled(field, out);
            }
            CLOCK_SNAPSHOT => {
                let clocks = ClockSnapshot::decode(field.body).unwrap_or_default().clocks;
                let boot = clocks.iter().find(|clock| clock.id == BOOTTIME);
                self.input.nanos = self.input.nanos.max(boot.map(|clock| clock.nanos));
            }
            _ => {}
        }
        out.extend_from_slice(field.whole);
    }

    fn copy_descriptor(&mut self, packet: &[u8], field: &Field<'_>, out: &mut Vec<u8>) {
        let descriptor = Descriptor::decode(field.body).unwrap_or_default();
        let (number, changes) = match (descriptor.process, descriptor.thread) {
            (Some(process), _) => (PROCESS, self.process_changes(descriptor.uuid, &process)),
            (None, Some(thread)) => (THREAD, self.thread_changes(&thread)),
            (None, None) => return out.extend_from_slice(field.whole),
        };
        copy_changed(field, number, |_| changes.clone(), out);
        self.add_time(packet, out);
    }

    /// Each session gives a thread a new track. The viewer takes that for a new thread, and gives a
    /// name to the newest thread with that tid. It reads a packet without a time after all that
    /// comes before it in the file, so the names of an earlier session would go to a later one.
    fn add_time(&self, packet: &[u8], out: &mut Vec<u8>) {
        let mut has_time = false;
        for_each_field(packet, |field| has_time |= matches!(field.number, TIMESTAMP | CLOCK_ID));
        if let Some(nanos) = self.input.nanos.filter(|_| !has_time) {
            uint64::encode(TIMESTAMP, &nanos, out);
            uint32::encode(CLOCK_ID, &BOOTTIME, out);
        }
    }

    fn process_changes(&mut self, uuid: u64, process: &Process) -> Vec<u8> {
        // What one input shows as one process stays so.
        let known = self.pids.get(&uuid).or(self.input.pids.get(&process.pid)).copied();
        let pid = known.unwrap_or_else(|| self.ids.claim(process.pid.into()) as i32);
        self.pids.insert(uuid, pid);
        self.input.pids.insert(process.pid, pid);
        // The main thread is the one whose tid is the pid.
        self.tids.insert((pid, process.pid.into()), pid.into());

        let mut changes = Vec::new();
        if pid != process.pid {
            self.input.has_changed_pid = true;
            int32::encode(PID, &pid, &mut changes);
            // Unless an earlier merge has added it.
            if !process.name.contains(" (pid ") {
                let name = format!("{} (pid {})", process.name, process.pid);
                string::encode(PROCESS_NAME, &name, &mut changes);
            }
        }
        changes
    }

    fn thread_changes(&mut self, thread: &Thread) -> Vec<u8> {
        let mut changes = Vec::new();
        if let Some(&pid) = self.input.pids.get(&thread.pid) {
            let tid =
                self.tids.entry((pid, thread.tid)).or_insert_with(|| self.ids.claim(thread.tid));
            int32::encode(PID, &pid, &mut changes);
            int64::encode(TID, tid, &mut changes);
        }
        changes
    }

    /// The sampler names each thread in one of these before its first sample or state.
    fn copy_tree(&mut self, field: &Field<'_>, out: &mut Vec<u8>) {
        let mut changes = Vec::new();
        if let Some(SampledThread { tid, pid: own_pid }) =
            Tree::decode(field.body).unwrap_or_default().thread
            && let Some(&pid) = self.input.pids.get(&own_pid)
        {
            let new =
                *self.tids.entry((pid, tid.into())).or_insert_with(|| self.ids.claim(tid.into()));
            if (pid, new) != (own_pid, tid.into()) {
                self.input.sampled_tids.insert(tid as u64, new as u64);
            }
            changes = SampledThread { tid: new as i32, pid }.encode_to_vec();
        }
        copy_changed(field, 2, |_| changes.clone(), out);
    }

    /// Both messages have the tid in field 3, and a sample has the pid in field 2.
    fn copy_sampled(&self, outer: &Field<'_>, out: &mut Vec<u8>) {
        let mut body = Vec::new();
        for_each_field(outer.body, |field| {
            let id = field.value;
            let new = match (outer.number, field.number) {
                (_, 3) => self.input.sampled_tids.get(&id).copied(),
                (PERF_SAMPLE, 2) => self.input.pids.get(&(id as i32)).map(|pid| *pid as u64),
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
    changes: impl Fn(&[u8]) -> Vec<u8>,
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
