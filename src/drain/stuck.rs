//! Makes a list of the live state: what every thread and task is inside.

use std::collections::{BTreeMap, HashSet};

#[cfg(feature = "stacks")]
use solco_format::code::{Frame, culprit};
use solco_format::stuck::{Argument, OpenSlice, Stuck, StuckThread, TaskActivity};
use solco_format::vocabulary::{category, key, prefix};

use super::live::{OpenRecord, late_arguments_of, number_in, span_id};
use super::locks::picture_in;
use super::notes::Topic;
use crate::encode::{Catalog, Process, arguments_as_text};
use crate::record::layout::{Kind, Tag, flag};
use crate::record::recorder::Losses;

/// Slices that nest deeper are listed apart from their parents.
const MAX_NESTING: usize = 64;

/// A live state, and what is known of its gaps.
pub(crate) struct Evidence<'a> {
    /// With the notes. Each thread's start comes before its scopes.
    pub records: &'a [OpenRecord],
    pub catalog: &'a Catalog,
    pub process: &'a Process,
    pub losses: Losses,
    /// How many open slices found no room.
    pub not_kept: u64,
    /// What would help against that, as the end of a sentence.
    pub remedy: &'a str,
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
        let site = self.catalog.site(record.header.callsite());
        let site = site.filter(|it| !it.is_own() || it.category.text == category::AWAITS)?;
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
        #[cfg(feature = "stacks")]
        if let Some(stack) = record.field(Tag::Stack) {
            let frames: Vec<_> = self.catalog.code.frames(stack.body).collect();
            let Frame { function, file, line } = culprit(&frames).cloned().unwrap_or_default();
            let nanos = self.now.saturating_sub(record.time);
            return Some(OpenSlice {
                name: format!("{name} in {function}"),
                file,
                line,
                nanos,
                is_await: true,
                ..OpenSlice::default()
            });
        }
        Some(OpenSlice {
            name: if is_poll { format!("{}{name}", prefix::POLL) } else { name.into_owned() },
            is_await: false,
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
        let Self { losses: Losses { lacked_ring, .. }, not_kept, remedy, .. } = *self;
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
