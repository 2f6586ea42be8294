//! What a trace says about itself: which recordings it has, how they ended, and what they lack.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use solco_format::description::{Description, Ending, Start};
use solco_format::missing_stages::{CAUSES, NO_TIMESTAMPS};
use solco_format::sampling::SamplerRequest;
use solco_format::vocabulary::{counter, prefix};

use crate::{CounterSample, Slice};

const MAX_RECORDINGS: usize = 1 << 16;
const MAX_COUNTERS: usize = 1 << 16;
/// Of each recording's gaps, and of each one's text.
const MAX_GAPS: usize = 32;
const MAX_GAP_BYTES: usize = 2 << 10;
/// A merged trace can have thousands of recordings with the same fault.
const MAX_SENTENCES: usize = 16;

/// A description, and the pid that its process has in this trace.
#[derive(Default)]
struct Recording {
    description: Description,
    pid: Option<u32>,
}

/// One of the counters in which solco counts for its whole session.
#[derive(Default)]
struct Count {
    /// From before the recording, as after an earlier attach.
    earlier: u64,
    last: u64,
}

#[derive(Default)]
pub(crate) struct Recordings {
    all: BTreeMap<u64, Recording>,
    /// By pid: when its first recording starts.
    starts: BTreeMap<u32, u64>,
    /// By name and pid.
    counts: BTreeMap<(String, u32), Count>,
    pub samples: u64,
    pub samples_per_second: Option<f64>,
    pub why_gpu_is_untimed: Option<String>,
    /// How many GPU stages were on their way when a recording was cut off, and the name of the oldest.
    unfinished_stages: Option<(usize, String)>,
}

impl Recordings {
    pub fn add(&mut self, part: Description) {
        if self.all.len() >= MAX_RECORDINGS && !self.all.contains_key(&part.id) {
            return;
        }
        let known = &mut self.all.entry(part.id).or_default().description;
        known.start =
            part.start.filter(|it| it.process.len() < MAX_GAP_BYTES).or(known.start.take());
        known.ending = part.ending.or(known.ending);
        known.end_nanos = part.end_nanos.or(known.end_nanos);
        known.gaps.extend(part.gaps.into_iter().filter(|gap| gap.len() < MAX_GAP_BYTES));
        known.gaps.truncate(MAX_GAPS);
    }

    /// Call it once all descriptions and tracks are known.
    pub fn find_processes(&mut self, mut pid_of_track: impl FnMut(u64) -> Option<u32>) {
        for Recording { description, pid } in self.all.values_mut() {
            let Some(start) = &description.start else { continue };
            *pid = pid_of_track(start.process_uuid);
            if let Some(pid) = pid {
                let first = self.starts.entry(*pid).or_insert(start.nanos);
                *first = start.nanos.min(*first);
            }
        }
    }

    /// By pid: when each recording that knows it has ended, in order, and whether its session was over then.
    pub fn ends(&self) -> BTreeMap<u32, BTreeMap<u64, bool>> {
        let mut ends = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Recording { description, pid } in self.all.values() {
            if let Some((pid, nanos)) = pid.zip(description.end_nanos) {
                ends.entry(pid)
                    .or_default()
                    .insert(nanos, description.ending == Some(Ending::Finished));
            }
        }
        ends
    }

    /// A session that has finished has counted its missing stages by their causes.
    pub fn note_open_issues<'a>(&mut self, issues: impl Iterator<Item = &'a Slice>) {
        let is_cut_off = |it: &&Recording| {
            !matches!(it.description.ending, Some(Ending::Finished | Ending::Rotated))
        };
        let pids: BTreeSet<_> =
            self.all.values().filter(is_cut_off).filter_map(|it| it.pid).collect();
        let open: Vec<_> = issues.filter(|it| pids.contains(&it.pid())).collect();
        let oldest = open.iter().min_by_key(|it| it.start());
        let name = oldest.and_then(|it| it.name().strip_prefix(prefix::ISSUE));
        self.unfinished_stages = name.map(|name| (open.len(), name.to_owned()));
    }

    pub fn note_count(&mut self, sample: &CounterSample) {
        if sample.name().starts_with(counter::SAMPLE_RATE) {
            self.samples_per_second =
                Some(sample.value).filter(|it| *it >= 1.0).or(self.samples_per_second);
        } else if self.counts.len() < MAX_COUNTERS {
            let count = self.counts.entry((sample.name().to_owned(), sample.pid())).or_default();
            count.last = sample.value as u64;
            if self.starts.get(&sample.pid()).is_some_and(|start| sample.time < *start) {
                count.earlier = count.last;
            }
        }
    }

    pub fn count_of(&self, counter: &str) -> u64 {
        let of_processes = self.counts.iter().filter(|((name, _), _)| name == counter);
        of_processes.fold(0, |sum, (_, it)| sum.saturating_add(it.last.saturating_sub(it.earlier)))
    }

    fn starts(&self) -> impl Iterator<Item = &Start> {
        self.all.values().filter_map(|it| it.description.start.as_ref())
    }

    /// Each one's pid here, and its name with the pid that it had.
    pub fn processes(&self) -> impl Iterator<Item = (u32, &str)> {
        self.all.values().filter_map(|it| Some((it.pid?, &*it.description.start.as_ref()?.process)))
    }

    /// What any of them had switched on.
    pub fn sampled(&self) -> SamplerRequest {
        self.starts().fold(SamplerRequest::default(), |all, start| all.or(start.sampled))
    }

    /// The share of the sampled threads' CPU time that the samples stand for, if the trace tells it.
    pub fn sample_coverage(&self) -> Option<f64> {
        let cpu_seconds =
            Some(self.count_of(counter::CPU_TIME)).filter(|it| *it != 0)? as f64 / 1e9;
        Some((self.samples as f64 / self.samples_per_second? / cpu_seconds).min(1.0))
    }

    fn of_descriptions(&self) -> Vec<String> {
        let mut sentences = Vec::<String>::new();
        let mut more = 0;
        for Description { start, ending, gaps, .. } in self.all.values().map(|it| &it.description) {
            let cut_off = start.as_ref().filter(|_| ending.is_none()).map(|Start { process, .. }| {
                format!(
                    "the recording of {process} has no end, so its last events may be missing: it was killed, or \
                     is still running"
                )
            });
            let wrapped = start.as_ref().and_then(|start| {
                let (process, skipped) = (&start.process, Duration::from_nanos(start.skipped_nanos?));
                Some(format!("{process} has only the latest events: about its first {skipped:.1?} are missing"))
            });
            for sentence in cut_off.into_iter().chain(wrapped).chain(gaps.iter().cloned()) {
                match sentences.len() {
                    _ if sentences.contains(&sentence) => {}
                    ..MAX_SENTENCES => sentences.push(sentence),
                    _ => more += 1,
                }
            }
        }
        sentences.extend((more != 0).then(|| format!("the recordings have {more} more gaps")));
        sentences
    }

    pub fn warnings(&self, events_lost: u64) -> Vec<String> {
        let lost = [(events_lost, "event"), (self.count_of(counter::SAMPLES_LOST), "sample")];
        let lost = lost.into_iter().filter(|(count, _)| *count != 0).map(|(count, what)| {
            let verb = if count == 1 { " was" } else { "s were" };
            format!("{count} {what}{verb} lost while the trace was recorded")
        });
        let stages = CAUSES.iter().filter(|it| it.is_problem).filter_map(|cause| {
            Some(self.count_of(cause.counter))
                .filter(|count| *count != 0)
                .map(|it| cause.sentence(it))
        });
        let untimed = (self.why_gpu_is_untimed.as_ref())
            .filter(|_| self.count_of(NO_TIMESTAMPS.counter) == 0)
            .map(|why| format!("GPU timing was off, so its stages are missing: {why}"));
        let unfinished = self.unfinished_stages.as_ref().map(|(count, oldest)| {
            format!("GPU stages were issued and are unfinished ({count}), from {oldest:?} on")
        });
        lost.chain(self.of_descriptions()).chain(stages).chain(untimed).chain(unfinished).collect()
    }
}
