//! The mailboxes of the timers, and the messages that are taken out of them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use solco_os::procfs::{ThreadId, parse_mappings};
use solco_os::sampling::Registers;
use solco_os::sampling::own_timers::{self, OwnTimers};
use solco_os::sampling::preloading::open_mailbox;
use solco_os::sampling::timers::executable::Obstacle;
use solco_os::sampling::timers::mailbox::{Kind, Mailbox, Slot};
use solco_os::{self as os, Region};

use crate::space::Listing;

pub(super) struct Sample {
    pub thread: ThreadId,
    pub thread_name: String,
    pub nanos: u64,
    pub periods: u64,
    pub registers: Registers,
    /// From the stack pointer on.
    pub stack: Vec<u64>,
}

#[allow(clippy::large_enum_variant, reason = "most messages are samples")]
pub(super) enum Message {
    Sample(Sample),
    Mappings(Listing),
    /// A process has begun, or has become another program.
    FirstMappings(Listing),
    /// `change` is 1 for a program that is not sampled, and -1 if it did not start after all.
    Unreached {
        program: String,
        reason: &'static str,
        change: i64,
    },
}

fn text(words: &[AtomicU64], bytes: usize) -> String {
    let all = words.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes());
    let text: Vec<_> = all.take(bytes).take_while(|byte| *byte != 0).collect();
    String::from_utf8_lossy(&text).into_owned()
}

impl Message {
    /// With its boot time.
    fn read(slot: &Slot) -> Option<(u64, Self)> {
        let [kind, pid, tid, nanos, number, bytes] =
            [&slot.kind, &slot.pid, &slot.tid, &slot.nanos, &slot.number, &slot.body_bytes]
                .map(|word| word.load(Relaxed));
        let (thread, bytes) = (ThreadId { pid: pid as u32, tid: tid as u32 }, bytes as usize);
        let listing = || {
            let mappings = parse_mappings(&text(&slot.body, bytes));
            Listing { pid: thread.pid, mappings, start: nanos, end: nanos }
        };
        let unreached = |change| Self::Unreached {
            program: text(&slot.body, bytes),
            reason: Obstacle::explain(number),
            change,
        };
        let message = match Kind::from_number(kind)? {
            Kind::Sample => Self::Sample(Sample {
                thread,
                thread_name: text(&slot.thread_name, 16),
                nanos,
                periods: number,
                registers: slot.registers.each_ref().map(|word| word.load(Relaxed)),
                stack: slot.body.iter().take(bytes / 8).map(|word| word.load(Relaxed)).collect(),
            }),
            Kind::Mappings => Self::Mappings(listing()),
            Kind::FirstMappings => Self::FirstMappings(listing()),
            Kind::Unreached => unreached(1),
            Kind::NotStarted => unreached(-1),
        };
        Some((nanos, message))
    }
}

pub(super) enum Mail {
    /// No stacks are sampled.
    None,
    Own(OwnTimers),
    /// The folder in which preloaded programs make their mailboxes, and those that it has so far.
    Preloaded(&'static Path, HashMap<OsString, Region>),
}

/// Hooks the modules that are loaded now, so that their new threads can have timers.
pub fn prepare_own_timers() {
    let _no_forks = os::NoForks::begin();
    own_timers::prepare();
}

impl Mail {
    pub fn own(period_nanos: u64) -> io::Result<Self> {
        prepare_own_timers();
        OwnTimers::start(period_nanos).map(Self::Own)
    }

    fn boxes(&self) -> Vec<Mailbox<'_>> {
        match self {
            Self::None => Vec::new(),
            Self::Own(timers) => vec![timers.mailbox],
            Self::Preloaded(_, regions) => {
                regions.values().filter_map(|it| Mailbox::new(it)).collect()
            }
        }
    }

    /// Whether any program has had timers.
    pub fn has_reached_any(&self) -> bool {
        !self.boxes().is_empty()
    }

    fn keep_up(&mut self) {
        match self {
            Self::None => {}
            Self::Own(timers) => {
                prepare_own_timers();
                timers.keep_up();
            }
            Self::Preloaded(folder, regions) => {
                for name in os::names_in(folder).unwrap_or_default() {
                    if !regions.contains_key(&name) {
                        regions.extend(open_mailbox(&folder.join(&name)).map(|it| (name, it)));
                    }
                }
            }
        }
    }

    /// The messages from up to the boot time `until`, each with its own.
    pub fn take(&mut self, until: u64) -> Vec<(u64, Message)> {
        self.keep_up();
        let mut messages = Vec::new();
        for mailbox in self.boxes() {
            mailbox.take(until, |slot| messages.extend(Message::read(slot)));
        }
        messages
    }

    /// How many periods have found no room since the last call.
    pub fn take_lost(&self) -> u64 {
        let lost = self.boxes().into_iter().map(|mailbox| mailbox.header.lost.swap(0, Relaxed));
        lost.fold(0, u64::saturating_add)
    }

    pub fn free_abandoned(&self) {
        let is_alive = |tid| ThreadId { pid: tid, tid }.exists();
        self.boxes().into_iter().for_each(|mailbox| mailbox.free_abandoned(is_alive));
    }

    /// Tells the programs that go on running to stop their timers. The library's file is about to be
    /// removed, so this waits a moment for those that are just loading it.
    pub fn close(&mut self) {
        if !matches!(self, Self::Preloaded(..)) {
            return;
        }
        for _ in 0..250 {
            self.keep_up();
            let boxes = self.boxes();
            boxes.iter().for_each(|mailbox| mailbox.header.is_closed.store(1, Relaxed));
            // Nothing counts the start of the command's own child.
            let starting = boxes.iter().map(|mailbox| mailbox.header.starting.load(Relaxed));
            if boxes.is_empty() || starting.fold(1, u64::wrapping_add) as i64 <= 0 {
                return;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
