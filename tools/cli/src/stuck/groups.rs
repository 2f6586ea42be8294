//! Finds the slices that wait at the same place.

use std::collections::HashMap;

use solco_format::stuck::OpenSlice;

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
