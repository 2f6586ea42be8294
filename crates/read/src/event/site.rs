//! What many events have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::wire::Damage;

use super::Syntax;
use crate::Thread;
use crate::budget::{Budget, Charge};

const MAX_GROUP_BYTES: usize = 512;

/// A name and a category on one track.
#[derive(Debug)]
pub(crate) struct Site {
    /// No other has it.
    pub id: u64,
    pub name: Box<str>,
    pub category: Box<str>,
    pub track: Arc<Track>,
    /// The uuid of the thread that recorded it, or 0.
    pub writer: u64,
    pub is_on_thread: bool,
    /// Whether the track could be that of a task with this name.
    pub is_on_own_track: bool,
    /// That of its events' arguments.
    pub syntax: Syntax,
    pub budget: Budget,
    pub charge: Option<Box<Charge>>,
}

impl Site {
    pub fn new(
        [name, category]: [Box<str>; 2],
        track: &Arc<Track>,
        writer: u64,
        syntax: Syntax,
        budget: &Budget,
    ) -> Result<Arc<Self>, Damage> {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let (id, charge) =
            (COUNT.fetch_add(1, Relaxed), budget.charge(name.len() + category.len())?);
        let is_on_own_track =
            !track.is_named_by_solco || [&*name, &category].contains(&&*track.name);
        let (is_on_thread, track, budget) =
            (track.thread.is_some(), Arc::clone(track), budget.clone());
        Ok(Arc::new(Self {
            id,
            name,
            category,
            track,
            writer,
            is_on_thread,
            is_on_own_track,
            syntax,
            budget,
            charge,
        }))
    }
}

/// A track as the viewer draws it. Many uuids can share one.
#[derive(Debug, Default)]
pub(crate) struct Track {
    pub name: String,
    /// The names of the tracks that it is under, from the top down.
    pub group: String,
    /// Their uuids.
    pub ancestors: Box<[u64]>,
    pub pid: u32,
    pub thread: Option<Thread>,
    /// For a thread.
    pub uuid: u64,
    /// For a track of long sleeps or of samples of waits, the tid of their thread.
    pub sleeper: Option<u64>,
    /// For a counter.
    pub category: String,
    pub unit: String,
    pub multiplier: Option<f64>,
    pub is_incremental: bool,
    /// solco's tracks of frames are the only ones of its own that never merge.
    pub never_merges: bool,
    /// Whether solco named it after a task or a span, and not the program through a `Track`.
    pub is_named_by_solco: bool,
    pub charge: Option<Box<Charge>>,
}

impl Track {
    pub fn charged(mut self, budget: &Budget) -> Result<Arc<Self>, Damage> {
        let thread = self.thread_name().unwrap_or_default();
        let texts = [&*self.name, &self.group, &self.category, &self.unit, thread];
        self.charge = budget.charge(texts.iter().map(|it| it.len()).sum())?;
        Ok(Arc::new(self))
    }

    pub fn thread_name(&self) -> Option<&str> {
        self.thread.as_ref().map(|it| &*it.name).filter(|name| !name.is_empty())
    }

    pub fn path(&self) -> String {
        match self.group.len() {
            // Without a limit, a long chain of tracks would take quadratic room.
            1..=MAX_GROUP_BYTES => format!("{}/{}", self.group, self.name),
            _ => self.name.clone(),
        }
    }
}
