//! Drains rings in step with each other, for a sink that cuts its trace short or into files.
//!
//! Nested tasks share a track, and their begins and ends can be in any ring. A cut that kept an
//! inner task's end but not its begin would end the outer one there. So the rings advance in
//! rounds, each up to one moment, and the sink cuts only between rounds.

use super::worker::{BATCH_WORDS, Pass, Worker};
use crate::record::layout::Word;
use crate::record::reader::Record;
use crate::record::ring_reader::RingReader;

const MIN_SHARE_WORDS: usize = 64;

/// The end of each record in the next `words` words of `ring`, and the moment by which it is due.
fn due_times<'a>(
    ring: &'a RingReader,
    words: usize,
    pass: Pass<'_>,
    copy: &'a mut Vec<Word>,
) -> impl Iterator<Item = (usize, u64)> + use<'a> {
    let (seen_before, now) = (ring.earlier_end.saturating_sub(ring.position()), pass.start_ticks);
    Record::all(ring.peek(words, copy)).scan((0, 0), move |(end, due), record| {
        *end += record.header.words();
        // Only a counter that has stepped back leaves a record in the future for two passes.
        let ticks = record.ticks().filter(|ticks| *ticks <= now || *end as u64 > seen_before);
        *due = ticks.unwrap_or(0).max(*due);
        Some((*end, *due))
    })
}

/// What a ring has next.
struct Outlook {
    ring: usize,
    first_due: u64,
    /// The moment and the length at which its share of a round ends. `u64::MAX` if it has no more.
    share_due: u64,
    share_words: usize,
}

impl Outlook {
    fn of(worker: &mut Worker, ring: usize, share: usize, pass: Pass<'_>) -> Option<Self> {
        let reader = worker.rings.get(ring).filter(|reader| reader.backlog() != 0)?;
        let mut times = due_times(reader, share, pass, &mut worker.copy);
        // Damage is due at once, so that it is skipped.
        let first = times.next().unwrap_or((reader.backlog(), 0));
        let (share_words, due) = times.last().unwrap_or(first);
        let share_due = if share_words == reader.backlog() { u64::MAX } else { due };
        Some(Self { ring, first_due: first.1, share_due, share_words })
    }
}

/// Leaves what came after the start of the pass for the next, so that this one ends at one moment.
pub(super) fn end_at_start(worker: &mut Worker, pass: Pass<'_>) {
    for ring in &mut worker.rings {
        let times = due_times(ring, ring.backlog(), pass, &mut worker.copy);
        let due = times.take_while(|(_, due)| *due <= pass.start_ticks).last();
        ring.shorten_to(due.map_or(0, |(words, _)| words));
    }
}

/// Drains up to the start of the pass.
pub(super) fn drain(worker: &mut Worker, pass: Pass<'_>) {
    let round_words = worker.needs.words_between_cuts;
    let busy = worker.rings.iter().filter(|ring| ring.backlog() != 0).count();
    let share = (round_words / busy.max(1)).clamp(MIN_SHARE_WORDS, BATCH_WORDS);
    let mut outlooks: Vec<_> =
        (0..worker.rings.len()).filter_map(|ring| Outlook::of(worker, ring, share, pass)).collect();
    while outlooks.iter().any(|it| it.first_due <= pass.start_ticks) {
        worker.reach_possible_cut(pass);
        let moment = outlooks.iter().map(|it| it.share_due).fold(pass.start_ticks, u64::min);
        outlooks.retain_mut(|outlook| {
            if outlook.first_due > moment {
                return true;
            }
            let mut words = outlook.share_words;
            if outlook.share_due > moment {
                let times = due_times(&worker.rings[outlook.ring], share, pass, &mut worker.copy);
                words = times.take_while(|(_, due)| *due <= moment).last().map_or(words, |it| it.0);
            }
            while words != 0 {
                words = words.saturating_sub(worker.take(outlook.ring, words, pass));
            }
            Outlook::of(worker, outlook.ring, share, pass).map(|next| *outlook = next).is_some()
        });
    }
}
