//! Pairs begins with ends, in one pass and bounded memory.
//!
//! A thread's events are in order in the file. Those of other tracks come from many threads, so
//! they wait in a window that sorts them. An end that still precedes its begin waits for it.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};

use anyhow::{Result, ensure};

use super::statistics::Statistics;
use crate::packets::Damage;

const WINDOW: usize = 1 << 19;
const MAX_NAMES: usize = 10_000;
const MAX_NAME_BYTES: usize = 2048;
const MAX_WAITING: usize = 2_000_000;

/// An index into `Slices::rows`.
pub type NameId = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edge {
    Begin(NameId),
    End,
}

struct Open {
    name: NameId,
    start: u64,
    in_children: u64,
}

#[derive(Default)]
pub struct Slices {
    ids: HashMap<String, NameId>,
    rows: Vec<Statistics>,
    /// The stack of the thread whose event came last, kept out of the map.
    thread: (u64, Vec<Open>),
    stacks: HashMap<u64, Vec<Open>>,
    open: usize,
    /// By time, then by place in the file.
    window: BinaryHeap<Reverse<(u64, u64, u64, Edge)>>,
    arrivals: u64,
    early_ends: HashMap<u64, u64>,
}

fn close(stack: &mut Vec<Open>, nanos: u64, rows: &mut [Statistics]) -> bool {
    let Some(Open { name, start, in_children }) = stack.pop() else { return false };
    let duration = nanos.saturating_sub(start);
    rows[name as usize].add(duration, in_children);
    if let Some(parent) = stack.last_mut() {
        parent.in_children = parent.in_children.saturating_add(duration);
    }
    true
}

impl Slices {
    pub fn name(&mut self, name: &str) -> NameId {
        let name = if name.len() > MAX_NAME_BYTES { "(names over 2 KiB)" } else { name };
        let is_surplus = self.ids.len() >= MAX_NAMES && !self.ids.contains_key(name);
        let name = if is_surplus { "(names beyond the first 10,000)" } else { name };
        self.ids.get(name).copied().unwrap_or_else(|| {
            self.ids.insert(name.to_owned(), self.rows.len() as NameId);
            self.rows.push(Statistics::default());
            self.rows.len() as NameId - 1
        })
    }

    pub fn whole(&mut self, name: NameId, duration: u64) {
        self.rows[name as usize].add(duration, 0);
    }

    fn check_size(&self) -> Result<()> {
        ensure!(self.open <= MAX_WAITING, Damage("it has over 2,000,000 slices open at once"));
        Ok(())
    }

    pub fn on_thread(&mut self, track: u64, nanos: u64, edge: Edge) -> Result<()> {
        if self.thread.0 != track {
            let (earlier, stack) = std::mem::replace(
                &mut self.thread,
                (track, self.stacks.remove(&track).unwrap_or_default()),
            );
            if !stack.is_empty() {
                self.stacks.insert(earlier, stack);
            }
        }
        match edge {
            Edge::Begin(name) => {
                self.thread.1.push(Open { name, start: nanos, in_children: 0 });
                self.open += 1;
            }
            Edge::End => self.open -= usize::from(close(&mut self.thread.1, nanos, &mut self.rows)),
        }
        self.check_size()
    }

    pub fn on_other_track(&mut self, track: u64, nanos: u64, edge: Edge) -> Result<()> {
        if self.window.len() == WINDOW {
            self.take_earliest();
        }
        self.arrivals += 1;
        self.window.push(Reverse((nanos, self.arrivals, track, edge)));
        self.check_size()
    }

    fn take_earliest(&mut self) {
        let Some(Reverse((nanos, _, track, edge))) = self.window.pop() else { return };
        match (edge, self.stacks.entry(track)) {
            (Edge::Begin(name), stack) => {
                match self.early_ends.remove(&track).filter(|end| *end > nanos) {
                    Some(end) => self.rows[name as usize].add(end - nanos, 0),
                    None => {
                        stack.or_default().push(Open { name, start: nanos, in_children: 0 });
                        self.open += 1;
                    }
                }
            }
            (Edge::End, Entry::Occupied(mut stack)) => {
                self.open -= usize::from(close(stack.get_mut(), nanos, &mut self.rows));
                if stack.get().is_empty() {
                    stack.remove();
                }
            }
            (Edge::End, Entry::Vacant(_)) if self.early_ends.len() < MAX_WAITING => {
                _ = self.early_ends.insert(track, nanos)
            }
            (Edge::End, Entry::Vacant(_)) => {}
        }
    }

    pub fn finish(mut self) -> Vec<(String, Statistics)> {
        while !self.window.is_empty() {
            self.take_earliest();
        }
        for open in self.stacks.values().flatten().chain(&self.thread.1) {
            self.rows[open.name as usize].unfinished += 1;
        }
        let named = self
            .ids
            .into_iter()
            .map(|(name, id)| (name, std::mem::take(&mut self.rows[id as usize])));
        named.filter(|(_, row)| row.count + row.unfinished != 0).collect()
    }
}
