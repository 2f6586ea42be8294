//! What every thread and task is inside. The types are messages, so that they can cross the socket.

use std::collections::{BTreeMap, HashSet};

use prost::Message;
use solco_format::vocabulary::{category, key, prefix};

use super::snapshot::RINGS_OUTSIDE;
use crate::drain::live::{OpenRecord, late_arguments_of, number_in, span_id};
use crate::drain::locks::picture_in;
use crate::drain::notes::Topic;
use crate::encode::{Catalog, Process, arguments_as_text};
use crate::output::history::Buffer;
use crate::record::layout::{Kind, Tag, flag};
use crate::record::lock_picture::LockPicture;
use crate::record::recorder::Losses;
use crate::{Error, clock};

/// Slices that nest deeper are listed apart from their parents.
const MAX_NESTING: usize = 64;

/// One of a slice's arguments.
#[derive(Clone, Message)]
pub struct Argument {
    /// Its name.
    #[prost(string, tag = "1")]
    pub key: String,
    /// Its value, as text.
    #[prost(string, tag = "2")]
    pub value: String,
}

/// How many nanoseconds ago a task last did something.
#[derive(Clone, Message)]
pub struct TaskActivity {
    /// The start of its last poll, if any was recorded.
    #[prost(uint64, optional, tag = "1")]
    pub polled: Option<u64>,
    /// Its last wake-up, if any was recorded.
    #[prost(uint64, optional, tag = "2")]
    pub woken: Option<u64>,
    /// Whether its wake-ups are recorded.
    #[prost(bool, tag = "3")]
    pub shows_wakes: bool,
}

/// A slice that has begun and not ended.
#[derive(Clone, Message)]
pub struct OpenSlice {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Where it began.
    #[prost(string, tag = "2")]
    pub file: String,
    /// The line in `file`.
    #[prost(uint32, tag = "3")]
    pub line: u32,
    /// How long it has been open.
    #[prost(uint64, tag = "4")]
    pub nanos: u64,
    /// Its id, if it is a task's bar or poll.
    #[prost(uint64, optional, tag = "5")]
    pub task: Option<u64>,
    /// The open slices inside it, oldest first.
    #[prost(message, repeated, tag = "6")]
    pub inside: Vec<OpenSlice>,
    /// Its arguments.
    #[prost(message, repeated, tag = "7")]
    pub arguments: Vec<Argument>,
    /// Only a task's bar has it.
    #[prost(message, optional, tag = "8")]
    pub activity: Option<TaskActivity>,
}

/// A thread that has not exited.
#[derive(Clone, Message)]
pub struct StuckThread {
    /// Its name, which may be empty.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The system's id for it.
    #[prost(uint64, tag = "2")]
    pub tid: u64,
    /// Its open scopes, from the outside in.
    #[prost(message, repeated, tag = "3")]
    pub scopes: Vec<OpenSlice>,
    /// The functions that it is blocked in, from the innermost out, if they are known.
    #[prost(message, repeated, tag = "4")]
    pub native: Vec<NativeFrame>,
    /// Whether they are unknown because it is running.
    #[prost(bool, tag = "5")]
    pub is_running: bool,
}

/// One function on a thread's stack.
#[derive(Clone, PartialEq, Message)]
pub struct NativeFrame {
    /// Its name, or its module and address.
    #[prost(string, tag = "1")]
    pub function: String,
    /// Empty without debug info.
    #[prost(string, tag = "2")]
    pub file: String,
    /// The line in `file`.
    #[prost(uint32, tag = "3")]
    pub line: u32,
    /// Whether it is part of std, libc or a lock's library.
    #[prost(bool, tag = "4")]
    pub is_plumbing: bool,
}

/// The state of a process, now or when it ended.
#[derive(Clone, Message)]
pub struct Stuck {
    /// The program's name.
    #[prost(string, tag = "1")]
    pub process: String,
    /// Its id.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// Whether it still records. If not, durations run until the last sign of life.
    #[prost(bool, tag = "3")]
    pub is_alive: bool,
    /// Whether its session ended in good order.
    #[prost(bool, tag = "4")]
    pub is_finished: bool,
    /// Its threads.
    #[prost(message, repeated, tag = "5")]
    pub threads: Vec<StuckThread>,
    /// Tasks, spans, frames and cut scopes that are inside no other, oldest first.
    #[prost(message, repeated, tag = "6")]
    pub others: Vec<OpenSlice>,
    /// Why the lists may lack something, in words.
    #[prost(string, repeated, tag = "7")]
    pub partial: Vec<String>,
    /// Whether the threads have their native stacks, and include those that never traced.
    #[prost(bool, tag = "8")]
    pub has_native_stacks: bool,
    /// The locks that are waited for, if there are any.
    #[prost(message, optional, tag = "9")]
    pub locks: Option<LockPicture>,
    /// The boot time until which durations run.
    #[prost(uint64, tag = "10")]
    pub now: u64,
}

impl Stuck {
    /// Adds the native stacks of the process, which must be running, unless they cannot be had.
    #[cfg(unix)]
    pub(crate) fn add_native_stacks(
        &mut self,
        pid: u32,
        find: fn(u32) -> Option<Vec<StuckThread>>,
    ) {
        let Some(found) = (!self.has_native_stacks).then(|| find(pid)).flatten() else { return };
        for thread in found {
            match self.threads.iter_mut().find(|known| known.tid == thread.tid) {
                Some(known) => {
                    (known.native, known.is_running) = (thread.native, thread.is_running)
                }
                None => self.threads.push(thread),
            }
        }
        self.has_native_stacks = true;
    }
}

/// A live state, and what is known of its gaps.
pub(crate) struct Evidence<'a> {
    /// With the notes. Each thread's start comes before its scopes.
    pub records: &'a [OpenRecord],
    pub catalog: &'a Catalog,
    pub process: &'a Process,
    pub losses: Losses,
    /// How many open slices found no room, and what would help.
    pub not_kept: (u64, &'a str),
    /// The boot time until which slices have been open.
    pub now: u64,
}

fn take_inside(
    owner: u64,
    by_owner: &mut BTreeMap<u64, Vec<(u64, OpenSlice)>>,
    depth: usize,
) -> Vec<OpenSlice> {
    let slices = by_owner.remove(&owner).unwrap_or_default().into_iter();
    let complete = |(id, mut slice): (u64, OpenSlice)| {
        if id != 0 && depth < MAX_NESTING {
            slice.inside = take_inside(id, by_owner, depth + 1);
        }
        slice
    };
    slices.map(complete).collect()
}

/// The line at which a wait for a lock began. It takes out the arguments, since the holder that they name
/// is the one from back then.
fn take_line(arguments: &mut Vec<Argument>) -> Option<(String, u32)> {
    let place = std::mem::take(arguments).into_iter().find(|it| it.key == key::WAITS_AT)?.value;
    let (file, line) = place.rsplit_once(':')?;
    Some((file.to_owned(), line.parse().ok()?))
}

impl Evidence<'_> {
    fn describe(&self, begin: &OpenRecord, late: &[&OpenRecord]) -> Option<OpenSlice> {
        let record = begin.record();
        let site = self.catalog.site(record.header.callsite()).filter(|site| !site.is_own())?;
        let (name, is_poll) = (site.name_of(&record), record.header.has(flag::POLL));
        let late =
            late_arguments_of(begin, late.iter().copied()).filter(|_| begin.is(Kind::ScopeBegin));
        let mut arguments = Vec::<Argument>::new();
        for (key, value) in [begin]
            .into_iter()
            .chain(late)
            .flat_map(|it| arguments_as_text(it.record().fields, site))
        {
            arguments.retain(|earlier| earlier.key != key);
            arguments.push(Argument { key: key.into(), value: value.into() });
        }
        let ago = |nanos: u64| (nanos != 0).then(|| self.now.saturating_sub(nanos));
        let activity = record.field(Tag::Activity).map(|times| TaskActivity {
            polled: ago(times.word(0)),
            woken: ago(times.word(1)),
            shows_wakes: record.header.has(flag::SHOWS_WAKES),
        });
        let is_task = is_poll || record.header.has(flag::TASK_BAR);
        let is_wait = &*site.category.text == category::LOCK
            && arguments.iter().any(|it| [key::HELD_AT, key::CONDVAR].contains(&it.key.as_str()));
        let waits_at = is_wait.then(|| take_line(&mut arguments));
        let (file, line) = waits_at.flatten().unwrap_or_else(|| (site.file.clone(), site.line));
        Some(OpenSlice {
            name: if is_poll { format!("{}{name}", prefix::POLL) } else { name.into_owned() },
            file,
            line,
            nanos: self.now.saturating_sub(record.time),
            task: record.field(Tag::Task).map(|id| id.number()).filter(|_| is_task),
            inside: Vec::new(),
            arguments,
            activity,
        })
    }

    fn threads(&self, late: &[&OpenRecord]) -> Vec<StuckThread> {
        let mut threads = BTreeMap::<usize, StuckThread>::new();
        for open in self.records {
            if open.is(Kind::ThreadStart) {
                let (_, tid, name) = open.record().thread_identity();
                threads.insert(open.ring, StuckThread { name, tid, ..StuckThread::default() });
            } else if let Some(thread) = threads.get_mut(&open.ring).filter(|_| open.is_on_stack())
            {
                thread.scopes.extend(self.describe(open, late));
            }
        }
        threads.into_values().collect()
    }

    /// Puts each slice that is on no thread into the task or span that it began in.
    fn others(&self, late: &[&OpenRecord]) -> Vec<OpenSlice> {
        let is_cut = |it: &OpenRecord| it.is(Kind::ScopeBegin) && !it.is_on_stack();
        let is_listed =
            |it: &&OpenRecord| it.is(Kind::SpanBegin) || it.is(Kind::Frame) || is_cut(it);
        let mut others: Vec<_> = self.records.iter().filter(is_listed).collect();
        others.sort_by_key(|open| open.record().time);
        let id =
            |open: &OpenRecord| if open.is(Kind::SpanBegin) { span_id(&open.record()) } else { 0 };
        let ids: HashSet<u64> = others.iter().map(|open| id(open)).collect();
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for open in others {
            let record = open.record();
            let task = if record.header.has(flag::TASK_BAR) { Tag::Parent } else { Tag::Task };
            let owners = [Tag::Owner, task].map(|tag| number_in(&record, tag));
            let owner = owners.into_iter().find(|it| *it != 0 && ids.contains(it)).unwrap_or(0);
            by_owner
                .entry(owner)
                .or_default()
                .extend(self.describe(open, late).map(|it| (id(open), it)));
        }
        let mut outermost = Vec::new();
        while let Some(&owner) = by_owner.keys().next() {
            outermost.extend(take_inside(owner, &mut by_owner, 0));
        }
        outermost
    }

    fn gaps(&self) -> Vec<String> {
        let (Losses { lacked_ring, .. }, (not_kept, remedy)) = (self.losses, self.not_kept);
        // A GPU stage is never open.
        let events = self.losses.events.saturating_sub(self.losses.gpu_stages);
        let filter = Topic::Filter.texts(self.records).find(|text| !text.is_empty());
        let all = [
            (not_kept != 0).then(|| {
                format!("up to {not_kept} open slices are missing, for lack of room{remedy}")
            }),
            lacked_ring
                .then(|| "threads that got no ring are missing: raise `max_threads`".to_owned()),
            (events != 0).then(|| format!("{events} events were lost, and may have begun slices")),
            picture_in(self.records).and_then(|picture| picture.gap(remedy)),
            filter.map(|text| format!("the buffer has only the categories {text:?}")),
        ];
        all.into_iter().flatten().chain(Topic::OpenSlices.texts(self.records)).collect()
    }

    /// The answer for a process that is alive.
    pub fn stuck(&self) -> Stuck {
        let late: Vec<_> = self.records.iter().filter(|it| it.is(Kind::ScopeArgs)).collect();
        Stuck {
            process: self.process.name.clone(),
            pid: self.process.pid,
            is_alive: true,
            is_finished: false,
            threads: self.threads(&late),
            others: self.others(&late),
            partial: self.gaps(),
            has_native_stacks: false,
            locks: picture_in(self.records),
            now: self.now,
        }
    }
}

impl Buffer {
    /// What is open in the buffer's process.
    pub fn stuck(&self) -> Result<Stuck, Error> {
        let copy = self.copy()?;
        let notes = copy.open.iter().filter(|it| it.is(Kind::Note));
        let records: Vec<_> = copy.live_state(|_| true).all().chain(notes).cloned().collect();
        let (is_alive, is_finished) = (self.has_living_writer(), self.is_finished());
        let signs = records.iter().filter(|it| it.is(Kind::ScopeBegin)).map(|it| it.record().time);
        let last_sign = signs.fold(copy.checkpoint.reading.nanos, u64::max);
        let evidence = Evidence {
            records: &records,
            catalog: copy.context().catalog,
            process: &self.process,
            losses: copy.losses,
            not_kept: (
                copy.checkpoint.not_kept,
                ": use a larger buffer, or ask the process with `--pid`",
            ),
            now: if is_alive { clock::boot_nanos() } else { last_sign },
        };
        let mut stuck = Stuck { is_alive, is_finished, ..evidence.stuck() };
        if self.has_rings_outside() && !is_alive && !is_finished {
            stuck.partial.push(RINGS_OUTSIDE.to_owned());
        }
        Ok(stuck)
    }
}
