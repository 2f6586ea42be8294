//! Joins calls with the work that other processes did for them.
//!
//! The reader gives each process's items in order, but not those of all. So this waits for the end of the trace.

use foldhash::{HashMap, HashSet};
use solco_read::{OwnNumber, Slice, SliceDetails};

use super::calls::Progress;

/// In the units of `Graph::entries`, each of which takes some 60 bytes.
const ROOM: usize = 8 << 20;
const ENTRIES_OF_CALL: usize = 20;

pub struct Finished {
    pub slice: Slice,
    pub is_wanted: bool,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Remote {
    kept: Vec<Option<Finished>>,
    entries: usize,
    /// Calls for which there was no room.
    pub not_followed: u64,
    /// The requests of wanted calls that no slice of the trace serves.
    pub unanswered: u64,
}

fn caller_of(slice: &Slice) -> Option<u64> {
    slice.own_number(OwnNumber::Caller).filter(|id| *id != 0)
}

impl Remote {
    pub fn wants(&mut self, slice: &Slice, progress: &Progress) -> bool {
        let is_linked = caller_of(slice).is_some() || !progress.graph.requests.is_empty();
        self.not_followed +=
            u64::from(is_linked && self.entries >= ROOM && !progress.graph.requests.is_empty());
        is_linked && self.entries < ROOM
    }

    pub fn keep(&mut self, call: Finished) {
        self.entries += ENTRIES_OF_CALL + call.progress.graph.entries();
        self.kept.push(Some(call));
    }

    /// Returns the wanted calls that are part of no other, and how many are.
    pub fn join(&mut self) -> (Vec<Finished>, u64) {
        let mut kept = std::mem::take(&mut self.kept);
        let mut served = HashMap::<u64, Vec<usize>>::default();
        for (index, call) in kept.iter().flatten().enumerate() {
            caller_of(&call.slice)
                .into_iter()
                .for_each(|id| served.entry(id).or_default().push(index));
        }
        let requests_of = |call: &Finished| {
            call.progress.graph.requests.iter().map(|(id, _)| *id).collect::<Vec<_>>()
        };
        let mut due: Vec<_> =
            kept.iter().flatten().filter(|it| it.is_wanted).flat_map(requests_of).collect();
        let mut inner = HashSet::default();
        while let Some(id) = due.pop() {
            for &index in
                served.get(&id).into_iter().flatten().filter(|index| inner.insert(**index))
            {
                due.extend(kept[index].iter().flat_map(requests_of));
            }
        }
        let (mut calls, mut nested) = (Vec::new(), 0);
        for index in (0..kept.len()).filter(|index| !inner.contains(index)) {
            let Some(mut call) = kept[index].take_if(|it| it.is_wanted) else { continue };
            let Progress { graph, account, .. } = &mut call.progress;
            let (mut next, mut asked) = (0, HashSet::default());
            while let Some(&(id, first)) = graph.requests.get(next) {
                next += 1;
                self.unanswered += u64::from(asked.insert(id) && !served.contains_key(&id));
                for work in
                    served.get(&id).into_iter().flatten().filter_map(|index| kept[*index].take())
                {
                    // With OpenTelemetry's ids, the requests from one span share theirs.
                    let same = graph.requests[next..]
                        .iter()
                        .take(1000)
                        .filter(|it| it.0 == id)
                        .map(|it| it.1);
                    let request =
                        same.filter(|it| it.time <= work.slice.start()).max_by_key(|it| it.time);
                    nested += u64::from(work.is_wanted);
                    account.add_served(&work.progress.account);
                    graph.graft(work.progress.graph, request.unwrap_or(first));
                }
            }
            calls.push(call);
        }
        (calls, nested)
    }
}
