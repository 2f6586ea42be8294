//! Converts packets' timestamps to boot time.

use foldhash::HashMap;
use solco_format::field::clock_snapshot;
use solco_format::field::clock_snapshot::clock::{
    CLOCK_ID, IS_INCREMENTAL, TIMESTAMP, UNIT_MULTIPLIER_NS,
};
use solco_format::proto::BuiltinClock;
use solco_format::wire::{Damage, Field, fields, number, pick};

const BOOTTIME: u32 = BuiltinClock::Boottime as u32;
/// The ids that each sequence may define for itself.
const OWN_IDS: std::ops::Range<u32> = 64..128;
const MAX_BUILTIN: usize = 256;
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

/// How far the boot clock is ahead of each clock that all sequences share, modulo 2^64.
#[derive(Default)]
pub(super) struct BuiltinClocks(HashMap<u32, u64>);

impl BuiltinClocks {
    /// A trace without a snapshot has only one clock, which then serves as it is.
    #[inline]
    fn boot_time(&self, id: u32, time: u64) -> u64 {
        if id == BOOTTIME { time } else { time.wrapping_add(self.0.get(&id).copied().unwrap_or(0)) }
    }
}

struct OwnClock {
    id: u32,
    /// For an incremental clock, the sum so far. For another, 0.
    base: u64,
    is_incremental: bool,
    unit_nanos: u64,
    offset: u64,
}

#[derive(Default)]
pub(super) struct SequenceClocks(Vec<OwnClock>);

impl SequenceClocks {
    /// The boot time of a packet. Any packet's timestamp moves an incremental clock on.
    #[inline(always)]
    pub fn advance(&mut self, id: u32, timestamp: u64, builtin: &BuiltinClocks) -> Option<u64> {
        if !OWN_IDS.contains(&id) {
            return Some(if id == 0 { timestamp } else { builtin.boot_time(id, timestamp) });
        }
        let clock = self.0.iter_mut().find(|clock| clock.id == id)?;
        let reading = clock.base.wrapping_add(timestamp);
        if clock.is_incremental {
            clock.base = reading;
        }
        Some(reading.wrapping_mul(clock.unit_nanos).wrapping_add(clock.offset))
    }

    /// How `time` stands to the sequence's incremental clock.
    #[inline(always)]
    pub fn timing(&self, time: u64) -> Timing {
        let Some(clock) = self.0.iter().find(|clock| clock.is_incremental) else {
            return Timing::Unknown;
        };
        let now = clock.base.wrapping_mul(clock.unit_nanos).wrapping_add(clock.offset);
        if now.wrapping_sub(time) < STEP_NANOS { Timing::Present } else { Timing::Other }
    }

    pub fn add_snapshot(
        &mut self,
        snapshot: &[u8],
        builtin: &mut BuiltinClocks,
    ) -> Result<(), Damage> {
        let mut readings = Vec::new();
        for field in fields(snapshot) {
            if let clock @ Field { number: clock_snapshot::CLOCKS, .. } = field? {
                let [id, time, is_incremental, unit] =
                    pick(clock.body, [CLOCK_ID, TIMESTAMP, IS_INCREMENTAL, UNIT_MULTIPLIER_NS])?
                        .map(number);
                readings.push((id as u32, time, is_incremental != 0, unit.max(1)));
            }
        }
        let shared = readings.iter().filter(|(id, ..)| !OWN_IDS.contains(id));
        let anchor = shared.min_by_key(|(id, ..)| (*id != BOOTTIME, !builtin.0.contains_key(id)));
        let boot =
            anchor.map(|&(id, time, _, unit)| builtin.boot_time(id, time.wrapping_mul(unit)));
        for (id, time, is_incremental, unit_nanos) in readings {
            let offset = boot.map_or(0, |boot| boot.wrapping_sub(time.wrapping_mul(unit_nanos)));
            if OWN_IDS.contains(&id) {
                self.0.retain(|clock| clock.id != id);
                let base = if is_incremental { time } else { 0 };
                self.0.push(OwnClock { id, base, is_incremental, unit_nanos, offset });
            } else if builtin.0.len() < MAX_BUILTIN || builtin.0.contains_key(&id) {
                builtin.0.insert(id, offset);
            }
        }
        Ok(())
    }
}
