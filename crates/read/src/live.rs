//! Reads the packets of a recording while it runs.

use solco_format::wire::Damage;

use super::decode::{Decoder, Event, EventSink, Timing};
use super::packets::split_packet;
use super::timeline::{Step, Timeline};
use super::{Item, Slice, order};

/// Beyond this many events, it does not wait for later ones.
const MOST_HELD: usize = 1 << 20;

#[derive(Default)]
struct Held(Vec<Event>);

impl EventSink for Held {
    fn wants(&mut self, _: u32, _: u64, _: Timing) -> bool {
        true
    }

    fn take(&mut self, event: Event) {
        self.0.push(event);
    }
}

/// A stream cannot be surveyed first, so its user says how far it can be taken to be complete.
#[derive(Default)]
pub struct LiveReader {
    decoder: Decoder,
    held: Held,
    timeline: Timeline,
}

impl LiveReader {
    /// Takes whole packets that are not compressed.
    pub fn add(&mut self, mut packets: &[u8]) -> Result<(), Damage> {
        while let Some(packet) = split_packet(&mut packets)? {
            self.decoder.packet(packet, &mut self.held)?;
        }
        Ok(())
    }

    /// Gives `take` the items from before the boot time `bound`.
    pub fn advance(&mut self, bound: u64, mut take: impl FnMut(Item)) -> Result<(), Damage> {
        let events = &mut self.held.0;
        order::sort(events);
        let due = events.partition_point(|event| event.time < bound);
        for event in events.drain(..due.max(events.len().saturating_sub(MOST_HELD))) {
            self.timeline.add(event)?;
            while let Some(Step::Item(item)) = self.timeline.steps.pop_front() {
                take(item);
            }
        }
        Ok(())
    }

    /// The slices that are open at that time, in no order.
    pub fn open_slices(&self) -> impl Iterator<Item = &Slice> {
        self.timeline.open_slices()
    }

    /// How many events the process says that it has lost.
    pub fn events_lost(&self) -> u64 {
        self.decoder.events_lost
    }
}
