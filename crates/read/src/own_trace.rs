//! Finds what one test has recorded, among all that its process has.

use std::ops::Range;

use foldhash::HashMap;
use solco_format::vocabulary::{category, key};

use crate::cut::Part;
use crate::{Ancestry, CounterSample, Role, Slice, SliceDetails, Value, Visitor};

/// A time in which a thread worked for the test, and the numbers of its packets then.
struct Turn {
    times: Range<u64>,
    numbers: Range<u64>,
}

/// A visitor for a first reading, and then the part to cut out. The test's turns lie between pairs of instants that
/// have its id.
pub struct OwnTrace {
    id: u64,
    /// By the uuid of a thread, in order.
    turns: HashMap<u64, Vec<Turn>>,
    ancestry: Ancestry,
}

impl OwnTrace {
    /// For the test with this id.
    pub fn new(id: u64) -> Self {
        Self { id, turns: HashMap::default(), ancestry: Ancestry::default() }
    }

    /// How many of its turns the trace has from their starts to their ends.
    pub fn whole_turns(&self) -> usize {
        self.turns.values().flatten().filter(|it| it.times.end != u64::MAX).count()
    }

    fn has_time(&self, thread: u64, time: u64) -> bool {
        let turns = self.turns.get(&thread).map_or(&[][..], Vec::as_slice);
        turns
            .get(turns.partition_point(|it| it.times.end < time))
            .is_some_and(|it| it.times.start <= time)
    }

    /// It goes by the order of the packets, since an event can be for any time.
    fn has_packet(&self, writer: u64, number: u64) -> bool {
        let turns = self.turns.get(&writer).map_or(&[][..], Vec::as_slice);
        turns
            .get(turns.partition_point(|it| it.numbers.end < number))
            .is_some_and(|it| it.numbers.start < number)
    }
}

impl Visitor for OwnTrace {
    fn slice(&mut self, slice: &Slice) {
        self.ancestry.note(slice, || true);
        if slice.category() == category::OWN_TRACE
            && slice.argument(key::TEST).and_then(Value::as_u64) == Some(self.id)
        {
            let (turns, time, number) =
                (self.turns.entry(slice.0.uuid).or_default(), slice.start(), slice.0.number);
            match turns.last_mut().filter(|it| it.times.end == u64::MAX) {
                Some(open) => (open.times.end, open.numbers.end) = (time, number),
                None => turns.push(Turn { times: time..u64::MAX, numbers: number..u64::MAX }),
            }
        }
    }
}

impl Part for OwnTrace {
    fn has_slice(&self, slice: &Slice) -> bool {
        // Whoever does the work records a delegation.
        let is_own = |it: &Slice| match it.role() {
            Role::Delegation => self.has_time(it.0.uuid, it.start()),
            _ => self.has_packet(it.0.site().writer, it.0.number),
        };
        slice.category() != category::OWN_TRACE && self.ancestry.line_of(slice).any(is_own)
    }

    fn has_value(&self, sample: &CounterSample) -> bool {
        self.has_packet(sample.site.writer, sample.number)
            || sample.name().starts_with(solco_format::vocabulary::counter::OWN_PREFIX)
    }
}
