//! What most events lack, as bytes.
//!
//! ```text
//! length | count of marks | marks | arguments, as the trace has them
//! ```
//!
//! A *mark* is a tag and a number: a flow, or one of solco's own arguments, which the reader itself needs.

use std::sync::{Arc, OnceLock};

use solco_format::wire::Damage;

use super::arguments::DecodedArguments;
use super::{NONE, Site};
use crate::budget::{Charge, FREE_BYTES};

type Mark = [u8; 9];
const FLOW: u8 = 0x80;
const FLOW_END: u8 = 0x81;

/// An argument that solco adds, and that has a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnNumber {
    /// The task that the slice is, or is in.
    TaskId,
    /// The one in which that began.
    ParentTaskId,
    /// Its `tracing` span.
    SpanId,
    /// How often a task was polled.
    Polls,
    /// How long that took.
    Busy,
    /// How long it waited for that, once woken.
    WakeDelay,
    /// What the slice allocated.
    AllocatedBytes,
    /// In how many blocks.
    Allocations,
    /// Its thread's CPU time.
    CpuTime,
    /// It is there for the piece of a bar that was cut.
    Fragment,
    /// The span id of the context that was sent from here.
    Context,
    /// That of the context which it has as its parent, or 0 if it begins a trace.
    Caller,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Details<'a>(&'a [u8]);

impl<'a> Details<'a> {
    #[inline(always)]
    pub(super) fn at(bytes: &'a [u8], index: u32) -> Self {
        let whole = || {
            let (length, rest) = bytes.get(index as usize..)?.split_first_chunk()?;
            rest.get(..u32::from_ne_bytes(*length) as usize)
        };
        Self(if index == NONE { &[] } else { whole().unwrap_or_default() })
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    fn parts(self) -> (&'a [Mark], &'a [u8]) {
        let Some((count, rest)) = self.0.split_first_chunk() else { return (&[], &[]) };
        let bytes = u32::from_ne_bytes(*count) as usize * size_of::<Mark>();
        let (marks, arguments) = rest.split_at_checked(bytes).unwrap_or_default();
        (marks.as_chunks().0, arguments)
    }

    #[inline(always)]
    pub fn marks(self) -> impl DoubleEndedIterator<Item = (u8, u64)> + 'a {
        self.parts().0.iter().map(|[tag, number @ ..]| (*tag, u64::from_ne_bytes(*number)))
    }

    #[inline(always)]
    pub fn has_marks(self) -> bool {
        !self.parts().0.is_empty()
    }

    #[inline(always)]
    pub fn number(self, which: OwnNumber) -> Option<u64> {
        self.marks().rfind(|(tag, _)| *tag == which as u8).map(|(_, number)| number)
    }

    /// Each one's id, and whether it ends here.
    #[inline(always)]
    pub fn flows(self) -> impl Iterator<Item = (u64, bool)> + 'a {
        self.marks().filter(|(tag, _)| *tag >= FLOW).map(|(tag, id)| (id, tag == FLOW_END))
    }

    pub fn arguments(self) -> &'a [u8] {
        self.parts().1
    }
}

/// Appends one event's details to a block's bytes.
pub(crate) struct DetailsWriter<'a> {
    bytes: &'a mut Vec<u8>,
    start: usize,
    marks: u32,
    /// Keeps the ids of different machines apart.
    salt: u64,
}

impl<'a> DetailsWriter<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a mut Vec<u8>, salt: u64) -> Self {
        let start = bytes.len();
        bytes.extend_from_slice(&[0; 8]);
        Self { bytes, start, marks: 0, salt }
    }

    #[inline(always)]
    fn mark(&mut self, tag: u8, number: u64) {
        let mut mark: Mark = [tag; 9];
        mark[1..].copy_from_slice(&number.to_ne_bytes());
        self.bytes.extend_from_slice(&mark);
        self.marks += 1;
    }

    #[inline(always)]
    pub fn number(&mut self, which: OwnNumber, number: u64) {
        let is_id =
            matches!(which, OwnNumber::TaskId | OwnNumber::ParentTaskId | OwnNumber::SpanId);
        self.mark(which as u8, if is_id { number ^ self.salt } else { number });
    }

    #[inline(always)]
    pub fn flow(&mut self, id: u64, ends: bool) {
        self.mark(if ends { FLOW_END } else { FLOW }, id ^ self.salt);
    }

    /// Returns the index for the event.
    #[inline(always)]
    pub fn finish(self, arguments: &[u8]) -> u32 {
        self.bytes.extend_from_slice(arguments);
        let length = (self.bytes.len() - self.start - 4) as u32;
        let head = &mut self.bytes[self.start..][..8];
        head[..4].copy_from_slice(&length.to_ne_bytes());
        head[4..].copy_from_slice(&self.marks.to_ne_bytes());
        self.start as u32
    }
}

/// An event's site and details, apart from its block.
pub(crate) struct KeptDetails {
    pub site: Arc<Site>,
    bytes: Vec<u8>,
    pub charge: Option<Box<Charge>>,
    pub(super) decoded: OnceLock<Box<DecodedArguments>>,
}

impl KeptDetails {
    pub fn new(site: &Arc<Site>, details: Details<'_>) -> Result<Self, Damage> {
        let (bytes, charge) = (details.0.to_vec(), site.budget.charge(details.0.len())?);
        Ok(Self { site: Arc::clone(site), bytes, charge, decoded: OnceLock::new() })
    }

    /// Whether `replace` can use it again.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.bytes.capacity() <= 2 * FREE_BYTES
            && self.charge.is_none()
            && self.decoded.get().is_none()
    }

    #[inline(always)]
    pub fn replace(&mut self, site: &Arc<Site>, details: Details<'_>) -> Result<(), Damage> {
        if details.0.len() > FREE_BYTES {
            self.charge = site.budget.charge(details.0.len())?;
        }
        if !Arc::ptr_eq(&self.site, site) {
            self.site = Arc::clone(site);
        }
        self.bytes.clear();
        if !details.is_empty() {
            self.bytes.extend_from_slice(details.0);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn details(&self) -> Details<'_> {
        Details(&self.bytes)
    }
}
