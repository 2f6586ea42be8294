//! Aligns the clocks of several machines from the calls between them.
//!
//! A call is served after it was made, which limits the offset of two clocks from one side. Most calls also end after
//! they were served, which limits it from the other. Those that cannot have, as when nobody waits for the reply, are
//! left out.

use foldhash::HashMap;

use super::InputClock;
use crate::{OwnNumber, Slice, SliceDetails, Visitor};

/// Of each input.
const MAX_CALLS: usize = 1 << 20;
const UNBOUNDED: i128 = i128::MAX / 4;

/// A visitor, which collects the calls that one input makes and serves.
#[derive(Default)]
pub struct Calls {
    /// By span id: when the context was taken, and the slice that it stands for.
    sent: HashMap<u64, (u64, Slice)>,
    served: Vec<(u64, u64, Option<u64>)>,
}

fn end_of(slice: &Slice) -> Option<u64> {
    Some(slice.start().saturating_add(slice.duration()?.as_nanos() as u64))
}

impl Visitor for Calls {
    fn slice(&mut self, slice: &Slice) {
        if let Some((sender, id)) = slice
            .sender()
            .zip(slice.own_number(OwnNumber::Context))
            .filter(|_| self.sent.len() < MAX_CALLS)
        {
            self.sent.entry(id).or_insert((slice.start(), sender.clone()));
        }
        if let Some(id) = slice
            .own_number(OwnNumber::Caller)
            .filter(|id| *id != 0 && self.served.len() < MAX_CALLS)
        {
            self.served.push((id, slice.start(), end_of(slice)));
        }
    }
}

/// How one input's times are moved.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Alignment {
    /// The first input with the same clock.
    pub first: usize,
    /// What is added to its times.
    pub shift: i64,
    /// How many calls link its clock to others.
    pub calls: u64,
    /// By how much it may be off against the first input's clock. `None` if the calls do not limit that.
    pub error: Option<u64>,
    /// How many of the calls to or from it still end before they were served.
    pub misfits: u64,
}

/// `most[a][b]` is the most that the shift of clock `b` can exceed that of `a` by.
struct Limits {
    most: Vec<Vec<i128>>,
}

impl Limits {
    /// Returns false, and changes nothing, if it contradicts the earlier ones.
    fn add(&mut self, from: usize, to: usize, most: i128) -> bool {
        if most + self.most[to][from] < 0 {
            return false;
        }
        if most < self.most[from][to] {
            let onward = self.most[to].clone();
            for row in &mut self.most {
                let before = row[from];
                for (limit, after) in
                    row.iter_mut().zip(&onward).filter(|(_, after)| before.max(**after) < UNBOUNDED)
                {
                    *limit = (*limit).min(before + most + after);
                }
            }
        }
        true
    }
}

impl Alignment {
    /// One for each input, without moving any yet.
    pub fn group(clocks: &[InputClock]) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for (index, clock) in clocks.iter().enumerate() {
            let same = all.iter().map(|it| it.first).find(|first| clocks[*first].is_same_as(clock));
            all.push(Self { first: same.unwrap_or(index), ..Self::default() });
        }
        all
    }

    /// `calls` has an entry for each input, like `clocks`.
    pub fn of(clocks: &[InputClock], calls: &[Calls]) -> Vec<Self> {
        let mut all = Self::group(clocks);
        let firsts: Vec<_> = (0..all.len()).filter(|index| all[*index].first == *index).collect();
        let group: Vec<_> =
            all.iter().map(|it| firsts.partition_point(|first| *first < it.first)).collect();
        let senders: HashMap<_, _> = calls
            .iter()
            .zip(&group)
            .flat_map(|(it, group)| it.sent.iter().map(move |(id, sent)| (*id, (*group, sent))))
            .collect();

        let (mut certain, mut likely, mut counts) =
            (Vec::new(), Vec::new(), vec![[0, 0]; firsts.len()]);
        for (server, &(id, start, end)) in calls
            .iter()
            .zip(&group)
            .flat_map(|(it, group)| it.served.iter().map(move |it| (*group, it)))
        {
            let Some(&(client, (sent, sender))) = senders.get(&id).filter(|it| it.0 != server)
            else {
                continue;
            };
            certain.push((server, client, i128::from(start) - i128::from(*sent)));
            likely.extend(
                end_of(sender)
                    .zip(end)
                    .map(|(replied, end)| (client, server, i128::from(replied) - i128::from(end))),
            );
            [client, server].into_iter().for_each(|it| counts[it][0] += 1);
        }
        let row =
            |from| (0..firsts.len()).map(|to| if from == to { 0 } else { UNBOUNDED }).collect();
        let mut limits = Limits { most: (0..firsts.len()).map(row).collect() };
        for limit in [&mut certain, &mut likely] {
            limit.sort_unstable();
            for &(from, to, most) in &*limit {
                let is_misfit = !limits.add(from, to, most);
                [from, to].into_iter().for_each(|it| counts[it][1] += u64::from(is_misfit));
            }
        }

        let (loose, mut shifts) = (limits.most.clone(), Vec::new());
        for (index, first) in firsts.iter().enumerate() {
            let by_wall =
                clocks[*first].epoch.zip(clocks[0].epoch).map_or(0, |(own, first)| own - first);
            // Its limits against those that are already placed.
            let (least, most) = (-limits.most[index][0], limits.most[0][index]);
            let shift = if most.max(-least) < UNBOUNDED {
                least.midpoint(most)
            } else {
                by_wall.clamp(least, most)
            };
            limits.add(0, index, shift);
            limits.add(index, 0, -shift);
            shifts.push(shift);
        }
        // No time may become negative.
        let earliest = clocks
            .iter()
            .zip(&group)
            .filter_map(|(it, group)| Some(i128::from(it.earliest?) + shifts[*group]));
        let lift = earliest.min().filter(|it| *it < 0).map_or(0, |it| 1_000_000_000 - it);
        for (alignment, &group) in all.iter_mut().zip(&group) {
            let error = (loose[0][group] - shifts[group]).max(loose[group][0] + shifts[group]);
            alignment.shift = (shifts[group] + lift).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            alignment.error = u64::try_from(error).ok();
            [alignment.calls, alignment.misfits] = counts[group];
        }
        all
    }
}
