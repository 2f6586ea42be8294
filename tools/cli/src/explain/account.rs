//! Where the time of one call, or of many, went.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use solco_read::{Frame, Slice};

use super::path::Paths;
use crate::names::{RowName, Rows};

/// Each is another way to look at the same time, so only the parts within one add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Section {
    /// Polled, waiting to be polled, or idle.
    Phase,
    /// What the scheduler did with its threads.
    State,
    Child,
    /// For a frame: how long each thread was busy.
    Thread,
    /// Work that named it, or a slice in it, as its parent.
    Delegated,
    /// Waits that lie outside its own time.
    Queue,
    Gpu,
    /// A part's group is who held the lock.
    Lock,
    /// Where its own threads were blocked.
    Sleep,
    /// The same for other threads.
    DelegatedSleep,
    /// A part's group is who woke it.
    Await,
    /// Time in which other work held up its runtime.
    Starved,
    /// The count of these two is of samples.
    Function,
    Line,
}

/// The parts of `Section::State`.
pub mod state {
    pub static RUNNING: &str = "running";
    pub static RUNNABLE: &str = "runnable, waiting for a CPU";
    pub static ASLEEP: &str = "asleep";
    pub static OFF_CPU: &str = "runnable or asleep";
}

/// A section, and a name among the [`PartNames`].
pub type PartId = (Section, usize);

#[derive(Clone, Copy, Default)]
pub struct Part {
    pub nanos: u64,
    pub count: u64,
}

#[derive(Default)]
pub struct PartNames {
    rows: Rows<()>,
    /// Those of `fixed`, by their addresses.
    fixed: Vec<(&'static str, usize)>,
    /// For the parts that are about a line.
    places: HashMap<usize, Frame>,
}

impl PartNames {
    pub fn id(&mut self, section: Section, name: &str) -> PartId {
        self.id_in(section, name, "", None)
    }

    /// For one of solco's own few words.
    #[inline]
    pub fn fixed(&mut self, section: Section, name: &'static str) -> PartId {
        if let Some((_, index)) = self.fixed.iter().find(|(known, _)| std::ptr::eq(*known, name)) {
            return (section, *index);
        }
        let id = self.id(section, name);
        self.fixed.push((name, id.1));
        id
    }

    #[inline]
    pub fn of(&mut self, section: Section, slice: &Slice) -> PartId {
        (section, self.rows.index_in_group(slice, None))
    }

    pub fn id_in(
        &mut self,
        section: Section,
        name: &str,
        category: &str,
        group: Option<&str>,
    ) -> PartId {
        (section, self.rows.index(name, category, group))
    }

    /// For a part that is about `place`.
    pub fn id_at(
        &mut self,
        section: Section,
        name: &str,
        place: &Frame,
        group: Option<&str>,
    ) -> PartId {
        let index = self.rows.index(name, &place.to_string(), group);
        if !self.rows.is_full() {
            self.places.entry(index).or_insert_with(|| place.clone());
        }
        (section, index)
    }

    pub fn name(&self, index: usize) -> &RowName {
        self.rows.name(index)
    }

    pub fn place(&self, index: usize) -> Option<&Frame> {
        self.places.get(&index)
    }
}

#[derive(Default)]
pub struct Account {
    pub calls: u64,
    pub nanos: u64,
    /// Each call has one, so it draws no seed. The keys are not the trace's to choose.
    pub parts: HashMap<PartId, Part, FixedState>,
    /// Bytes and allocations, if the trace tells them.
    pub allocated: Option<(u64, u64)>,
    /// The time in which any of its stages ran.
    pub gpu_nanos: u64,
    pub paths: Paths,
}

impl Account {
    pub fn add(&mut self, id: PartId, nanos: u64, count: u64) {
        let part = self.parts.entry(id).or_default();
        (part.nanos, part.count) =
            (part.nanos.saturating_add(nanos), part.count.saturating_add(count));
    }

    pub fn add_allocated(&mut self, (bytes, count): (u64, u64)) {
        let sum = self.allocated.get_or_insert_default();
        *sum = (sum.0.saturating_add(bytes), sum.1.saturating_add(count));
    }

    pub fn add_all(&mut self, other: &Self) {
        (self.calls, self.nanos) =
            (self.calls + other.calls, self.nanos.saturating_add(other.nanos));
        self.paths.add_all(&other.paths);
        self.gpu_nanos = self.gpu_nanos.saturating_add(other.gpu_nanos);
        other.parts.iter().for_each(|(id, part)| self.add(*id, part.nanos, part.count));
        other.allocated.into_iter().for_each(|it| self.add_allocated(it));
    }

    /// Takes in what another process did for it, as far as that leads to a line.
    pub fn add_served(&mut self, served: &Self) {
        for (&(section, name), part) in &served.parts {
            let section = match section {
                Section::Sleep => Section::DelegatedSleep,
                Section::Phase
                | Section::State
                | Section::Child
                | Section::Thread
                | Section::Queue => continue,
                other => other,
            };
            self.add((section, name), part.nanos, part.count);
        }
    }

    pub fn section(&self, section: Section) -> impl Iterator<Item = (PartId, Part)> {
        self.parts.iter().filter(move |(id, _)| id.0 == section).map(|(id, part)| (*id, *part))
    }
}
