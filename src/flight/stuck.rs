//! Tells from a buffer what is open in its process.

use solco_format::stuck::Stuck;

use super::buffer::Buffer;
use super::snapshot::RINGS_OUTSIDE;
use crate::drain::stuck::Evidence;
use crate::record::layout::Kind;
use crate::{Error, clock};

impl Buffer {
    /// What is open in the buffer's process.
    pub fn stuck(&self) -> Result<Stuck, Error> {
        let copy = self.copy()?;
        let notes = copy.open.iter().filter(|it| it.is(Kind::Note));
        let records: Vec<_> = copy.live_state(|_| true).all().chain(notes).cloned().collect();
        let (is_alive, is_finished) = (self.has_living_writer(), self.is_finished());
        let signs = records.iter().filter(|it| it.is(Kind::ScopeBegin)).map(|it| it.record().time);
        let last_sign = signs.fold(copy.checkpoint.reading.nanos, u64::max);
        let evidence = Evidence {
            records: &records,
            catalog: copy.context().catalog,
            process: &self.process,
            losses: copy.losses,
            not_kept: copy.checkpoint.not_kept,
            remedy: ": use a larger buffer, or ask the process with `--pid`",
            now: if is_alive { clock::boot_nanos() } else { last_sign },
        };
        let mut stuck = Stuck { is_alive, is_finished, ..evidence.stuck() };
        if self.has_rings_outside() && !is_alive && !is_finished {
            stuck.partial.push(RINGS_OUTSIDE.to_owned());
        }
        Ok(stuck)
    }
}
