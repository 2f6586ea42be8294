//! The sentence with which `stuck` opens.

use solco_format::stuck::{OpenSlice, Stuck};
use solco_format::vocabulary::prefix;
use solco_read::Frame;

use super::groups::{frames_of, group, is_idle, thread_groups};
use super::locks::waited;
use crate::code::{function_of, short_path};
use crate::terminal::time;

/// A sentence, and the line that it is about.
pub type Headline = (String, Frame);

fn line(file: &str, line: u32) -> Frame {
    Frame { function: String::new(), file: file.to_owned(), line }
}

fn and_more(count: usize) -> String {
    if count > 1 { format!(", like {} more,", count - 1) } else { String::new() }
}

fn of_locks(stuck: &Stuck) -> Option<Headline> {
    let picture = stuck.locks.as_ref()?;
    if let Some((deadlock, step)) =
        picture.deadlocks.first().and_then(|it| Some((it, it.steps.first()?)))
    {
        let (waiter, blocker) = (&step.waiter, &step.blocker);
        let verdict =
            if deadlock.is_certain { "There is a deadlock" } else { "There may be a deadlock" };
        let taken = format!("{}:{}", short_path(&blocker.file), blocker.line);
        let sentence = format!(
            "{verdict}: {} waits for {}, behind {} at {taken}.",
            waiter.who, step.lock, blocker.who
        );
        return Some((sentence, line(&waiter.file, waiter.line)));
    }
    let waits = picture.locks.iter().filter_map(|lock| {
        let (waiter, holder) = (lock.waiters.first()?, lock.holders.first()?);
        Some((waited(waiter, stuck.now)?, lock, waiter, holder))
    });
    // Any busy program has short ones.
    let (nanos, lock, waiter, holder) =
        waits.max_by_key(|it| it.0).filter(|it| it.0 >= 100_000_000)?;
    let more = and_more(lock.waiter_count as usize);
    let sentence = format!(
        "{}{more} has waited {} for {}, which {} took.",
        waiter.who,
        time(nanos),
        lock.name,
        holder.who
    );
    Some((sentence, line(&holder.file, holder.line)))
}

/// The innermost of the oldest slices in `slice`.
fn innermost(slice: &OpenSlice) -> &OpenSlice {
    slice.inside.first().map_or(slice, innermost)
}

/// Each with how well it tells a hang from a program's usual waiting, and how long it has lasted.
fn candidates(stuck: &Stuck) -> Vec<((u8, u64), Headline)> {
    let mut all = Vec::new();
    for threads in thread_groups(&stuck.threads).iter().filter(|it| !is_idle(it[0])) {
        let (thread, frames) = (threads[0], frames_of(threads[0]));
        let (who, scope) =
            (format!("Thread {}{}", thread.name, and_more(threads.len())), thread.scopes.last());
        let inside = scope.map(|it| format!(" has been in {} for {}", it.name, time(it.nanos)));
        let headline = match (solco_format::code::culprit(&frames), scope, inside) {
            (Some(place), _, Some(inside)) => {
                (format!("{who}{inside}, and is blocked in {}.", function_of(place)), place.clone())
            }
            (Some(place), ..) => {
                (format!("{who} is blocked in {}.", function_of(place)), place.clone())
            }
            (None, Some(scope), Some(inside)) => {
                (format!("{who}{inside}."), line(&scope.file, scope.line))
            }
            _ => continue,
        };
        // A poll should never block, but a program's first thread often just waits for the others.
        let is_in_poll = thread.scopes.iter().any(|it| it.task.is_some());
        let rank = match scope {
            Some(scope) if is_in_poll && scope.nanos >= 100_000_000 => 4,
            Some(_) if !is_in_poll && thread.tid != u64::from(stuck.pid) => 2,
            Some(_) if !is_in_poll => 1,
            _ => 0,
        };
        all.push(((rank, scope.map_or(0, |it| it.nanos)), headline));
    }
    for members in group(&stuck.others).into_iter().map(|it| it.members) {
        let (outer, inner) = (members[0], innermost(members[0]));
        let who = format!("{}{}", outer.name, and_more(members.len()));
        let (rank, sentence) =
            match inner.name.strip_prefix(prefix::AWAIT).filter(|_| inner.is_await) {
                Some(what) => {
                    // A timer ends by itself, a socket is often a listener's, and another task has a wait of its own.
                    let is_usual =
                        ["a timer", "a socket", "another task"].iter().any(|it| what.contains(it));
                    (
                        if is_usual { 2 } else { 3 },
                        format!("Task {who} has awaited {what} for {}.", time(inner.nanos)),
                    )
                }
                None if std::ptr::eq(outer, inner) => {
                    (1, format!("{who} has been open for {}.", time(inner.nanos)))
                }
                None => (2, format!("{who} has been in {} for {}.", inner.name, time(inner.nanos))),
            };
        all.push(((rank, inner.nanos), (sentence, line(&inner.file, inner.line))));
    }
    all
}

/// `None` if everything is idle.
pub fn headline(stuck: &Stuck) -> Option<Headline> {
    of_locks(stuck)
        .or_else(|| Some(candidates(stuck).into_iter().max_by_key(|(weight, _)| *weight)?.1))
}
