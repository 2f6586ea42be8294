//! What every thread and task of a buffer is inside.

use std::collections::{BTreeMap, BTreeSet};

use super::Buffer;
use crate::encode::{Context, OpenRecord, OpenSlices};
use crate::record::layout::{Kind, Tag, flag};
use crate::{Error, clock};

/// A slice that has begun and not ended.
#[derive(Debug)]
pub struct OpenSlice {
    /// Its name.
    pub name: String,
    /// Where it began.
    pub file: String,
    /// The line in `file`.
    pub line: u32,
    /// How long it has been open.
    pub nanos: u64,
    /// Its id, if it is a task's bar or poll.
    pub task: Option<u64>,
    /// The open slices inside it, oldest first.
    pub inside: Vec<OpenSlice>,
}

/// A thread that has recorded and not exited.
#[derive(Debug)]
pub struct StuckThread {
    /// Its name, which may be empty.
    pub name: String,
    /// The system's id for it.
    pub tid: u64,
    /// Its open scopes, from the outside in.
    pub scopes: Vec<OpenSlice>,
}

/// The state of a process, now or when it ended.
#[derive(Debug)]
pub struct Stuck {
    /// The program's name.
    pub process: String,
    /// Its id.
    pub pid: u32,
    /// Whether it still records. If not, durations run until the last sign of life.
    pub is_alive: bool,
    /// Whether its session ended in good order.
    pub is_finished: bool,
    /// Its threads.
    pub threads: Vec<StuckThread>,
    /// Tasks, spans and frames that are inside no task, oldest first.
    pub others: Vec<OpenSlice>,
    /// How many open slices the buffer had no room for.
    pub not_kept: u64,
}

/// Tasks that nest deeper are listed apart from their parents.
const MAX_NESTING: usize = 100;

fn describe(opening: &OpenRecord, now: u64, context: Context<'_>) -> Option<OpenSlice> {
    let record = opening.record();
    let site = context.catalog.site(record.header.callsite())?;
    let (name, is_poll) = (site.name_of(&record), record.header.has(flag::POLL));
    Some(OpenSlice {
        name: if is_poll { format!("poll {name}") } else { name.into_owned() },
        file: site.file.clone(),
        line: site.line,
        nanos: now.saturating_sub(record.time),
        task: task_of(opening).filter(|_| is_poll || record.header.has(flag::TASK_BAR)),
        inside: Vec::new(),
    })
}

fn task_of(opening: &OpenRecord) -> Option<u64> {
    Some(opening.record().field(Tag::Task)?.number())
}

/// The task that a bar or span began in.
fn owner_of(opening: &OpenRecord) -> Option<u64> {
    let record = opening.record();
    Some(
        record
            .field(if record.header.has(flag::TASK_BAR) { Tag::Parent } else { Tag::Task })?
            .number(),
    )
}

fn take_inside(
    owner: Option<u64>,
    by_owner: &mut BTreeMap<Option<u64>, Vec<OpenSlice>>,
    depth: usize,
) -> Vec<OpenSlice> {
    let mut slices = by_owner.remove(&owner).unwrap_or_default();
    for slice in slices.iter_mut().filter(|slice| slice.task.is_some() && depth < MAX_NESTING) {
        slice.inside = take_inside(slice.task, by_owner, depth + 1);
    }
    slices
}

impl Buffer {
    /// What is open in the buffer's process.
    pub fn stuck(&self) -> Result<Stuck, Error> {
        let copy = self.copy()?;
        let (context, mut open) = (copy.context(), OpenSlices::new(usize::MAX));
        let batches = copy.open.iter().map(OpenRecord::batch).chain(copy.undrained());
        batches.for_each(|batch| open.track(batch, context));

        let is_alive = self.has_living_writer();
        let last_sign = open.all().filter(|it| it.is(Kind::ScopeBegin)).map(|it| it.record().time);
        let now = if is_alive {
            clock::boot_nanos()
        } else {
            last_sign.fold(copy.checkpoint.reading.nanos, u64::max)
        };

        let (mut threads, mut others) = (Vec::<StuckThread>::new(), Vec::new());
        for opening in open.all() {
            let record = opening.record();
            match (record.header.kind(), threads.last_mut()) {
                (Some(Kind::ThreadStart), _) => {
                    let (_, tid, name) = record.thread_identity();
                    threads.push(StuckThread { name, tid, scopes: Vec::new() });
                }
                (Some(Kind::ScopeBegin), Some(thread)) => {
                    thread.scopes.extend(describe(opening, now, context))
                }
                (Some(Kind::SpanBegin | Kind::Frame), _) => others.push(opening),
                _ => {}
            }
        }

        others.sort_by_key(|opening| opening.record().time);
        let bars = others.iter().filter(|it| it.record().header.has(flag::TASK_BAR));
        let tasks: BTreeSet<u64> = bars.filter_map(|bar| task_of(bar)).collect();
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for opening in others {
            let owner = owner_of(opening).filter(|owner| tasks.contains(owner));
            by_owner.entry(owner).or_default().extend(describe(opening, now, context));
        }
        let mut others = Vec::new();
        while let Some(&owner) = by_owner.keys().next() {
            others.extend(take_inside(owner, &mut by_owner, 0));
        }
        let (process, pid, not_kept) =
            (self.process.name.clone(), self.process.pid, copy.checkpoint.not_kept);
        Ok(Stuck {
            process,
            pid,
            is_alive,
            is_finished: self.is_finished(),
            threads,
            others,
            not_kept,
        })
    }
}
