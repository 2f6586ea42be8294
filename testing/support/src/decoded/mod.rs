//! A strict trace decoder that shares no code with solco.
//!
//! It follows the viewer's rules, but where the viewer would reject a packet or drop it without a
//! word, it panics. `packets` reads the file in its order, `timeline` sorts and nests the events,
//! and `agreement` compares the result with the real trace processor's.

mod agreement;
mod packets;
mod proto;
#[cfg(test)]
mod refusals;
mod rows;
mod sequence;
mod timeline;
mod tracks;

use std::collections::BTreeMap;
use std::path::Path;

pub use rows::{Sample, Slice, Source, Stage, Thread, Track, Value};

use crate::{Trace, is_long_run};

/// What may be missing from a trace.
#[derive(Clone, Copy)]
pub(crate) struct Allowed {
    /// Events that the trace says were lost.
    loss: bool,
    /// Its start or its end: ends without begins, packets that lack their sequence's opening,
    /// and the rest of the last packet.
    edges: bool,
}

impl Allowed {
    const NOTHING: Self = Self { loss: false, edges: false };
    const LOSS: Self = Self { loss: true, edges: false };
    pub const ANYTHING: Self = Self { loss: true, edges: true };
}

/// A trace as the viewer shows it. Each list is in the order of time, with ties in file order.
#[derive(Debug, Default)]
pub struct Decoded {
    /// Slices and instants, on all tracks.
    pub slices: Vec<Slice>,
    /// The times at which its recordings end.
    pub ends: Vec<i64>,
    /// Samples of counters.
    pub samples: Vec<Sample>,
    /// GPU render stages.
    pub stages: Vec<Stage>,
    /// The names of the GPUs by their ids, as viewers from v55 on have them.
    pub gpus: BTreeMap<u32, String>,
    /// Each arrow's source and target, as indices into `slices`.
    pub flows: Vec<(usize, usize)>,
    /// The names of the processes, by pid.
    pub processes: BTreeMap<u32, String>,
    /// The session's metadata. As in the viewer, the keys of a second session start with `2-`.
    pub metadata: BTreeMap<String, String>,
    /// The number of events that the viewer's warning says were lost.
    pub reported_loss: u64,
}

impl Decoded {
    /// Loads a trace from which nothing may be missing.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Self {
        Self::load_allowing(path.as_ref(), Allowed::NOTHING)
    }

    /// Loads a trace that may report data loss, but have no other problem.
    #[track_caller]
    pub fn load_lossy(path: impl AsRef<Path>) -> Self {
        Self::load_allowing(path.as_ref(), Allowed::LOSS)
    }

    /// Loads a trace that lost nothing in the middle, but may have begun inside a slice or been
    /// cut inside its last packet.
    #[track_caller]
    pub fn load_excerpt(path: impl AsRef<Path>) -> Self {
        Self::load_allowing(path.as_ref(), Allowed { loss: false, edges: true })
    }

    /// As [`load`](Self::load), but never starts the trace processor: for tests that make
    /// thousands of traces, or wrong ones.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        packets::decode(bytes, Allowed::NOTHING)
    }

    #[track_caller]
    fn load_allowing(path: &Path, allowed: Allowed) -> Self {
        if is_long_run() {
            // In a long run, loading it there compares the two.
            drop(if allowed.loss { Trace::load_lossy(path) } else { Trace::load(path) });
        }
        Self::read(path, allowed)
    }

    #[track_caller]
    pub(crate) fn read(path: &Path, allowed: Allowed) -> Self {
        match std::fs::read(path) {
            Ok(bytes) => packets::decode(&bytes, allowed),
            Err(error) => panic!("cannot read {path:?}: {error}"),
        }
    }

    /// The slices named `name`.
    pub fn named(&self, name: &str) -> Vec<&Slice> {
        self.slices_where(|slice| slice.name == name)
    }

    /// The only slice named `name`.
    #[track_caller]
    pub fn one(&self, name: &str) -> &Slice {
        let slices = self.named(name);
        assert_eq!(slices.len(), 1, "the number of slices named {name:?}");
        slices[0]
    }

    /// The slices that meet `condition`.
    pub fn slices_where(&self, condition: impl Fn(&Slice) -> bool) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| condition(slice)).collect()
    }

    /// How many slices meet `condition`.
    pub fn count(&self, condition: impl Fn(&Slice) -> bool) -> u64 {
        self.slices_where(condition).len() as u64
    }

    /// The slice that `slice` is directly inside.
    pub fn parent(&self, slice: &Slice) -> Option<&Slice> {
        slice.parent.map(|index| &self.slices[index])
    }

    /// The names of all slices, indented by depth. Unfinished ones end in `…`.
    pub fn tree(&self) -> Vec<String> {
        self.tree_where(|_| true)
    }

    /// The lines of [`tree`](Self::tree) for the slices that meet `condition`.
    pub fn tree_where(&self, condition: impl Fn(&Slice) -> bool) -> Vec<String> {
        self.slices_where(condition).into_iter().map(Slice::tree_line).collect()
    }

    /// The arguments of the slices named `name`, as `key=value`, sorted within each slice.
    pub fn arguments(&self, name: &str) -> Vec<String> {
        self.named(name).into_iter().flat_map(Slice::shown_arguments).collect()
    }

    /// Each arrow's source and target.
    pub fn flow_ends(&self) -> impl Iterator<Item = (&Slice, &Slice)> {
        self.flows.iter().map(|(from, to)| (&self.slices[*from], &self.slices[*to]))
    }

    /// Every arrow, as `from -> to`, sorted.
    pub fn arrows(&self) -> Vec<String> {
        let mut arrows: Vec<_> =
            self.flow_ends().map(|(from, to)| format!("{} -> {}", from.name, to.name)).collect();
        arrows.sort();
        arrows
    }

    /// The samples of the counters named `name`.
    pub fn counter(&self, name: &str) -> Vec<&Sample> {
        self.samples.iter().filter(|sample| sample.track.name == name).collect()
    }
}
