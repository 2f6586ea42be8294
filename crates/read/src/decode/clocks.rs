//! Converts timestamps to the trace's clock. That is the boot clock, unless the trace names another.

use std::collections::VecDeque;

use foldhash::HashMap;
use solco_format::field::clock_snapshot::clock::{
    CLOCK_ID, IS_INCREMENTAL, TIMESTAMP, UNIT_MULTIPLIER_NS,
};
use solco_format::field::clock_snapshot::{CLOCKS, PRIMARY_TRACE_CLOCK};
use solco_format::proto::BuiltinClock;
use solco_format::wire::{Damage, fields, number, pick};

pub(super) const BOOTTIME: u32 = BuiltinClock::Boottime as u32;
pub(super) const MONOTONIC: u32 = BuiltinClock::Monotonic as u32;
/// The ids that each sequence may define for itself.
pub(super) const OWN_IDS: std::ops::Range<u32> = 64..128;
const MAX_SHARED: usize = 64;
/// Beyond this many, a snapshot takes the place of the last one of the same two clocks.
const MAX_LINKS: usize = 1 << 20;
/// How far back a thread's time can step when it moves to another core.
const STEP_NANOS: u64 = 100;

/// Whether an event was recorded at the time that it has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Timing {
    Present,
    Other,
    /// Its sequence has no incremental clock.
    Unknown,
}

/// One clock in a snapshot.
#[derive(Clone, Copy)]
struct Reading {
    id: u32,
    ticks: u64,
    unit_nanos: u64,
    is_incremental: bool,
}

impl Reading {
    fn nanos(self) -> u64 {
        self.ticks.wrapping_mul(self.unit_nanos)
    }
}

/// What snapshots have told about the clocks that all sequences share.
#[derive(Default)]
struct Relations {
    unit_nanos: HashMap<u32, u64>,
    /// By two ids: their times in each snapshot that has both, in the order of the first.
    links: HashMap<(u32, u32), Vec<(u64, u64)>>,
    link_count: usize,
    /// By two ids: the clock after the first, on the shortest way to the second.
    next_hops: HashMap<(u32, u32), Option<u32>>,
}

impl Relations {
    fn add(&mut self, readings: &[Reading]) {
        for from in readings {
            if self.unit_nanos.len() < MAX_SHARED || self.unit_nanos.contains_key(&from.id) {
                self.unit_nanos.insert(from.id, from.unit_nanos);
            }
        }
        let known: Vec<_> =
            readings.iter().filter(|it| self.unit_nanos.contains_key(&it.id)).collect();
        for from in &known {
            for to in known.iter().filter(|to| to.id != from.id) {
                let times = self.links.entry((from.id, to.id)).or_default();
                if times.is_empty() {
                    self.next_hops.clear();
                }
                // Merged traces start over, and a wall clock can be set back.
                let kept = times.partition_point(|(time, _)| *time < from.nanos());
                let is_full = self.link_count >= MAX_LINKS;
                times.truncate(kept.saturating_sub(is_full.into()));
                times.push((from.nanos(), to.nanos()));
                self.link_count += 1;
            }
        }
    }

    fn next_hop(&mut self, from: u32, goal: u32) -> Option<u32> {
        let Self { unit_nanos, links, next_hops, .. } = self;
        unit_nanos.get(&from)?;
        *next_hops.entry((from, goal)).or_insert_with(|| {
            let (mut seen, mut queue) = (vec![goal], VecDeque::from([goal]));
            while let Some(near) = queue.pop_front() {
                if links.contains_key(&(from, near)) {
                    return Some(near);
                }
                let is_next = |id: &u32| !seen.contains(id) && links.contains_key(&(*id, near));
                let next: Vec<u32> = unit_nanos.keys().copied().filter(is_next).collect();
                seen.extend(&next);
                queue.extend(next);
            }
            None
        })
    }

    /// Each step goes by the last snapshot before the time, as in the viewer.
    fn convert(&mut self, mut id: u32, mut nanos: u64, goal: u32) -> Option<u64> {
        while id != goal {
            let next = self.next_hop(id, goal)?;
            let times = self.links.get(&(id, next))?;
            let after = times.partition_point(|(time, _)| *time <= nanos);
            let (from, to) = times.get(after.saturating_sub(1))?;
            (id, nanos) = (next, nanos.wrapping_sub(*from).wrapping_add(*to));
        }
        Some(nanos)
    }
}

/// The clocks of one machine.
pub(super) struct SharedClocks {
    primary: u32,
    /// Once a time has been converted, the trace's clock stays.
    is_primary_used: bool,
    so_far: Relations,
    /// From an earlier reading, for the times that come before their clock's first snapshot.
    in_the_end: Relations,
    /// Whether there has been such a time.
    pub has_guessed: bool,
}

impl Default for SharedClocks {
    fn default() -> Self {
        let (so_far, in_the_end) = Default::default();
        Self { primary: BOOTTIME, is_primary_used: false, so_far, in_the_end, has_guessed: false }
    }
}

impl SharedClocks {
    pub fn start_again(self) -> Self {
        Self { in_the_end: self.so_far, ..Self::default() }
    }

    /// How far the wall clock is ahead of the trace's, modulo 2^64.
    pub fn unix_offset(&self) -> Option<u64> {
        let (time, unix) =
            self.so_far.links.get(&(self.primary, BuiltinClock::Realtime as u32))?.first()?;
        Some(unix.wrapping_sub(*time))
    }

    pub fn is_on_boot_clock(&self) -> bool {
        self.primary == BOOTTIME
    }

    /// A clock that no snapshot ties to the trace's serves as it is.
    #[inline(always)]
    pub fn trace_time(&mut self, id: u32, nanos: u64) -> u64 {
        self.is_primary_used = true;
        if id == self.primary { nanos } else { self.convert(id, nanos) }
    }

    #[inline(never)]
    fn convert(&mut self, id: u32, nanos: u64) -> u64 {
        self.so_far.convert(id, nanos, self.primary).unwrap_or_else(|| {
            self.has_guessed = true;
            self.in_the_end.convert(id, nanos, self.primary).unwrap_or(nanos)
        })
    }

    #[inline(never)]
    fn time_of_ticks(&mut self, id: u32, ticks: u64) -> u64 {
        let unit = self.so_far.unit_nanos.get(&id).or(self.in_the_end.unit_nanos.get(&id));
        self.trace_time(id, ticks.wrapping_mul(unit.copied().unwrap_or(1)))
    }
}

struct OwnClock {
    id: u32,
    /// For an incremental clock, the sum so far. For another, 0.
    base: u64,
    is_incremental: bool,
    unit_nanos: u64,
    /// A shared clock, and how far that is ahead, modulo 2^64.
    anchor: u32,
    offset: u64,
}

#[derive(Default)]
pub(super) struct SequenceClocks {
    own: Vec<OwnClock>,
    /// The latest time of an incremental clock.
    present: Option<u64>,
}

impl SequenceClocks {
    /// The time of a packet. Any packet's timestamp moves an incremental clock on.
    #[inline(always)]
    pub fn advance(&mut self, id: u32, timestamp: u64, shared: &mut SharedClocks) -> Option<u64> {
        if !OWN_IDS.contains(&id) {
            return Some(match id {
                0 => timestamp,
                BOOTTIME => shared.trace_time(id, timestamp),
                _ => shared.time_of_ticks(id, timestamp),
            });
        }
        let clock = self.own.iter_mut().find(|clock| clock.id == id)?;
        let ticks = clock.base.wrapping_add(timestamp);
        let nanos = ticks.wrapping_mul(clock.unit_nanos).wrapping_add(clock.offset);
        let time = shared.trace_time(clock.anchor, nanos);
        if clock.is_incremental {
            clock.base = ticks;
            self.present = Some(time);
        }
        Some(time)
    }

    /// The time of the clock `id`, if that is incremental, and its steps are those of the trace's clock.
    #[inline(always)]
    pub fn running_time(&self, id: u32, shared: &SharedClocks) -> Option<u64> {
        let clock = self.own.iter().find(|clock| clock.id == id)?;
        let is_plain =
            clock.is_incremental && clock.unit_nanos == 1 && clock.anchor == shared.primary;
        is_plain.then(|| clock.base.wrapping_add(clock.offset))
    }

    /// How `time` stands to the sequence's incremental clock.
    #[inline(always)]
    pub fn timing(&self, time: u64) -> Timing {
        match self.present {
            None => Timing::Unknown,
            Some(now) if now.wrapping_sub(time) < STEP_NANOS => Timing::Present,
            Some(_) => Timing::Other,
        }
    }

    pub fn add_snapshot(
        &mut self,
        snapshot: &[u8],
        shared: &mut SharedClocks,
    ) -> Result<(), Damage> {
        let primary = number(pick(snapshot, [PRIMARY_TRACE_CLOCK])?[0]) as u32;
        if primary != 0 && !OWN_IDS.contains(&primary) && !shared.is_primary_used {
            shared.primary = primary;
        }
        let (mut own, mut common) = (Vec::new(), Vec::new());
        let clocks = fields(snapshot).flatten().filter(|field| field.number == CLOCKS);
        for clock in clocks.take(MAX_SHARED) {
            let [id, ticks, is_incremental, unit] =
                pick(clock.body, [CLOCK_ID, TIMESTAMP, IS_INCREMENTAL, UNIT_MULTIPLIER_NS])?
                    .map(number);
            let (id, is_incremental) = (id as u32, is_incremental != 0);
            let list = if OWN_IDS.contains(&id) { &mut own } else { &mut common };
            list.push(Reading { id, ticks, unit_nanos: unit.max(1), is_incremental });
        }
        shared.so_far.add(&common);

        let direct = common.iter().min_by_key(|it| it.id != shared.primary);
        let through_own = || {
            own.iter().find_map(|reading| {
                let known = self.own.iter().find(|it| it.id == reading.id)?;
                Some((known.anchor, reading.nanos().wrapping_add(known.offset)))
            })
        };
        let anchor = direct.map(|it| (it.id, it.nanos())).or_else(through_own);
        for reading in own {
            let Reading { id, ticks, unit_nanos, is_incremental } = reading;
            let (anchor, now) = anchor.unwrap_or((shared.primary, reading.nanos()));
            let (base, offset) =
                (if is_incremental { ticks } else { 0 }, now.wrapping_sub(reading.nanos()));
            self.own.retain(|clock| clock.id != id);
            self.own.push(OwnClock { id, base, is_incremental, unit_nanos, anchor, offset });
            if is_incremental {
                self.present = shared.so_far.convert(anchor, now, shared.primary).or(Some(now));
            }
        }
        Ok(())
    }
}
