//! Reads the packets of a recording while it runs.

use solco_format::wire::Damage;

use super::decode::Decoder;
use super::event::Block;
use super::order::Sorter;
use super::packets::split_packet;
use super::timeline::Timeline;
use super::{Slice, Visitor};

/// A stream cannot be surveyed first, so its user says how far it can be taken to be complete.
pub struct LiveReader {
    decoder: Decoder,
    sorter: Sorter,
    timeline: Timeline,
}

impl Default for LiveReader {
    fn default() -> Self {
        let sorter = Sorter::new(None, Block::default());
        Self { decoder: Decoder::default(), sorter, timeline: Timeline::default() }
    }
}

impl LiveReader {
    /// Takes whole packets that are not compressed.
    pub fn add(&mut self, mut packets: &[u8]) -> Result<(), Damage> {
        let mut block = Block::default();
        while let Some(packet) = split_packet(&mut packets)? {
            self.decoder.packet(packet, None, &mut block)?;
        }
        block.sort();
        self.sorter.add(block, &[]);
        Ok(())
    }

    /// Gives `visitor` the items from before the boot time `bound`.
    pub fn advance(&mut self, bound: u64, visitor: &mut dyn Visitor) -> Result<(), Damage> {
        self.sorter.set_bounds([(0, bound)]);
        while let Some(result) =
            self.sorter.next(|block, event| self.timeline.add(block, event, visitor))
        {
            result?;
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
