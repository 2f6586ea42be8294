//! The two times that a reader goes through a file.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use solco_format::wire::Damage;

use crate::blocks::{Blocks, Rewindable};
use crate::contents::Refusal;
use crate::decode::{Decoder, EventSink, Place, Timing};
use crate::event::{Block, Event};
use crate::omissions::{Omission, Omissions};
use crate::order::{Plan, PlannedBlock, Survey};
use crate::window::Stop;

/// A block's events then stay in the cache.
const BLOCK_BYTES: u64 = 64 << 10;
const BLOCKS_AHEAD: usize = 8;

pub(crate) struct FirstReading {
    pub plan: Plan,
    /// It has gone through the whole trace.
    pub decoder: Decoder,
    /// Where it stopped, and why if that was before the end.
    pub end: Place,
    pub damage: Option<Damage>,
    pub omission: Option<Omission>,
    pub unpacked_size: u64,
}

impl FirstReading {
    pub fn of(input: &Rewindable) -> Result<Self, Refusal> {
        let first = Self::with(input, Decoder::default())?;
        if !first.decoder.has_guessed() {
            return Ok(first);
        }
        drop(first.plan);
        Self::with(input, first.decoder.start_again())
    }

    fn with(input: &Rewindable, mut decoder: Decoder) -> Result<Self, Refusal> {
        let (mut blocks, mut survey) = (Blocks::open(input)?, Survey::default());
        let (end, damage) = loop {
            let result = blocks.decode(BLOCK_BYTES, u64::MAX, &mut decoder, &mut survey);
            let place = Place { offset: blocks.offset(), number: decoder.number };
            survey.cut(place);
            match result {
                Ok(true) => {}
                Ok(false) => break (place, None),
                Err(Stop::Io(cause)) => return Err(Refusal::Io(cause)),
                Err(Stop::Damage(why)) if place.offset == 0 => {
                    return Err(Refusal::NotATrace(format!("is not a trace: {why}")));
                }
                Err(Stop::Damage(why)) => break (place, Some(why)),
            }
        };
        let plan = survey.into_plan(&decoder, blocks.can_jump());
        Ok(Self {
            plan,
            decoder,
            end,
            damage,
            omission: blocks.omission(),
            unpacked_size: blocks.unpacked_size(),
        })
    }
}

/// What has come of one planned block.
pub(crate) struct Decoded {
    pub planned: PlannedBlock,
    /// It is sorted.
    pub block: Block,
    pub omissions: Omissions,
    /// With the offset.
    pub stop: Option<(u64, Stop)>,
}

/// Takes all events but the stragglers.
struct Filling<'a> {
    block: Block,
    /// The numbers of the stragglers from here on.
    skipped: &'a [u64],
}

impl EventSink for Filling<'_> {
    #[inline(always)]
    fn wants(&mut self, _: u32, _: u64, _: Timing, number: u64) -> bool {
        while let [next, rest @ ..] = self.skipped
            && *next <= number
        {
            self.skipped = rest;
            if *next == number {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn block(&mut self) -> &mut Block {
        &mut self.block
    }

    #[inline(always)]
    fn take(&mut self, event: Event) {
        self.block.push(event);
    }
}

/// It keeps to what the first reading has seen, though the file may have grown.
pub(crate) struct SecondReading {
    pub blocks: Blocks,
    pub decoder: Decoder,
    pub planned: std::vec::IntoIter<PlannedBlock>,
    pub skipped: Vec<u64>,
    /// Nothing from this offset on can be read.
    pub limit: u64,
}

impl SecondReading {
    fn next(&mut self, spent: Option<Block>) -> Option<Decoded> {
        let (planned, mut block) = (self.planned.next()?, spent.unwrap_or_default());
        block.clear();
        let PlannedBlock { start, end_offset, .. } = planned;
        let skipped = &self.skipped[self.skipped.partition_point(|it| *it <= start.number)..];
        let (mut filling, mut stop) = (Filling { block, skipped }, None);
        if start.offset < self.limit {
            self.decoder.number = start.number;
            let result =
                (self.blocks.go_to(start.offset..end_offset).map_err(Stop::Io)).and_then(|()| {
                    self.blocks.decode(u64::MAX, end_offset, &mut self.decoder, &mut filling)
                });
            stop = match result {
                Ok(true) => None,
                Ok(false) => Some(Damage("it has shrunk while it was read").into()),
                Err(stop) => Some(stop),
            };
        }
        let stop = stop.map(|stop| (self.blocks.offset(), stop));
        self.limit = stop.as_ref().map_or(self.limit, |(offset, _)| *offset);
        filling.block.sort();
        let omissions = std::mem::take(&mut self.decoder.omissions);
        Some(Decoded { planned, block: filling.block, omissions, stop })
    }
}

/// Where the second reading runs.
pub(crate) enum Supply {
    Here(Box<SecondReading>),
    Ahead { decoded: Receiver<Decoded>, spent: SyncSender<Block> },
    Done,
}

impl Supply {
    /// Moves it to a thread of its own, if one can be had.
    pub fn go_ahead(&mut self) {
        let (start, started) = sync_channel::<Box<SecondReading>>(1);
        let ((give, decoded), (spent, take_spent)) =
            (sync_channel(BLOCKS_AHEAD), sync_channel(BLOCKS_AHEAD));
        let run = move || {
            let Ok(mut reading) = started.recv() else { return };
            while reading.next(take_spent.try_recv().ok()).is_some_and(|it| give.send(it).is_ok()) {
            }
        };
        if matches!(self, Self::Here(_))
            && std::thread::Builder::new().name("solco-decode".to_owned()).spawn(run).is_ok()
            && let Self::Here(reading) = std::mem::replace(self, Self::Ahead { decoded, spent })
        {
            let _ = start.send(reading);
        }
    }

    /// The room of a `spent` block is used again.
    pub fn next(&mut self, spent: Option<Block>) -> Option<Decoded> {
        match self {
            Self::Here(reading) => reading.next(spent),
            Self::Ahead { decoded, spent: back } => {
                spent.into_iter().for_each(|block| drop(back.try_send(block)));
                decoded.recv().ok()
            }
            Self::Done => None,
        }
    }
}
