//! Finds the slices and the threads that wait at the same place.

use std::collections::HashMap;

use solco_format::stuck::{OpenSlice, StuckThread};
use solco_format::vocabulary::PARK;
use solco_read::Frame;

/// Slices from one line of the source, with slices from the same lines inside them.
pub struct Group<'a> {
    /// Oldest first, and never empty.
    pub members: Vec<&'a OpenSlice>,
}

/// A name that is made at run time is no part of it, and neither is how many there are of each.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct WaitSite<'a> {
    file: &'a str,
    line: u32,
    inside: Vec<WaitSite<'a>>,
}

fn place(slice: &OpenSlice) -> WaitSite<'_> {
    let mut inside: Vec<_> = slice.inside.iter().map(place).collect();
    inside.sort();
    inside.dedup();
    WaitSite { file: &slice.file, line: slice.line, inside }
}

/// In the order of their oldest members.
pub fn group(slices: &[OpenSlice]) -> Vec<Group<'_>> {
    let (mut groups, mut indices) = (Vec::new(), HashMap::new());
    for slice in slices {
        let index = *indices.entry(place(slice)).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Group { members: Vec::new() });
        }
        groups[index].members.push(slice);
    }
    groups
}

impl<'a> Group<'a> {
    /// The names from the oldest member inwards, as far as each slice waits at one place.
    pub fn path(&self) -> Vec<&'a str> {
        let only = |slice: &&OpenSlice| group(&slice.inside).len() == 1;
        let chain = std::iter::successors(self.members.first().copied(), |slice| {
            Some(*slice).filter(only)?.inside.first()
        });
        chain.map(|slice| slice.name.as_str()).collect()
    }
}

/// Its native stack.
pub fn frames_of(thread: &StuckThread) -> Vec<Frame> {
    thread
        .native
        .iter()
        .map(|it| Frame { function: it.function.clone(), file: it.file.clone(), line: it.line })
        .collect()
}

/// Whether it has nothing to do, as far as anything tells.
pub fn is_idle(thread: &StuckThread) -> bool {
    match thread.scopes.last() {
        Some(scope) => scope.name == PARK && scope.task.is_none(),
        None => {
            thread.native.is_empty() && !thread.is_running
                || solco_format::code::is_idle(&frames_of(thread))
        }
    }
}

/// Those with the same scopes and the same stack are together, and the idle ones come last.
pub fn thread_groups(threads: &[StuckThread]) -> Vec<Vec<&StuckThread>> {
    let (mut groups, mut indices) = (Vec::<Vec<_>>::new(), HashMap::new());
    for thread in threads {
        let scopes: Vec<_> = thread.scopes.iter().map(place).collect();
        let native = if is_idle(thread) { Vec::new() } else { frames_of(thread) };
        let index = *indices
            .entry((scopes, native, thread.native.is_empty(), thread.is_running))
            .or_insert(groups.len());
        groups.resize(indices.len(), Vec::new());
        groups[index].push(thread);
    }
    for group in &mut groups {
        group.sort_by_key(|thread| std::cmp::Reverse(thread.scopes.last().map(|it| it.nanos)));
    }
    groups.sort_by_key(|group| is_idle(group[0]));
    groups
}
