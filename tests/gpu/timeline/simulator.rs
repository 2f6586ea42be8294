//! A GPU whose true times are known. It runs on a clock of its own, far faster than real time.

use std::ops::Range;

use solco::{GpuFault, GpuQueue, GpuTimeline, Timestamp};

use crate::rows::{Recording, stages};

pub const MICRO: u64 = 1_000;
pub const MILLI: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

pub struct Simulator {
    recording: Recording,
    pub timeline: GpuTimeline,
    queue: GpuQueue,
    /// Boot nanoseconds.
    pub now: u64,
    before_session: u64,
    /// The counter, in millionths of a tick.
    fine_ticks: u128,
    period: f64,
    pub mask: u64,
    pub drift_ppm: f64,
    random: u64,
    /// By stage number: when it ran, or `None` if its timestamps were false.
    truth: Vec<Option<Range<u64>>>,
    refused: u64,
}

/// Timestamps, and what the CPU saw of their work.
#[derive(Clone)]
pub struct Reading {
    pub ticks: Range<u64>,
    pub between: Range<Timestamp>,
    ran: Range<u64>,
}

pub struct Outcome {
    pub lost: u64,
    /// For each stage in the trace, in order: how far off it is, and the bound that it states.
    pub errors: Vec<u64>,
    pub bounds: Vec<u64>,
    /// The viewer moves a stage that overlaps another to a second track.
    pub has_overlaps: bool,
}

pub fn largest(values: &[u64]) -> u64 {
    *values.iter().max().unwrap()
}

fn between(earliest: u64, latest: u64) -> Range<Timestamp> {
    Timestamp::from_boot_nanos(earliest)..Timestamp::from_boot_nanos(latest)
}

impl Simulator {
    pub fn new(period: f64) -> Self {
        let before = Timestamp::now().as_boot_nanos();
        let (recording, timeline) = (Recording::start(), GpuTimeline::new("simulated", period));
        let now = Timestamp::now().as_boot_nanos() + SECOND;
        Self {
            recording,
            queue: timeline.queue("queue"),
            timeline,
            now,
            before_session: before,
            fine_ticks: 40_000_000_000 * 1_000_000,
            period,
            mask: u64::MAX,
            drift_ppm: 0.0,
            random: 1,
            truth: Vec::new(),
            refused: 0,
        }
    }

    pub fn random(&mut self, range: Range<u64>) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        range.start + (self.random >> 24) % (range.end - range.start)
    }

    pub fn pass(&mut self, nanos: u64) {
        self.now += nanos;
        self.fine_ticks += (nanos as f64 * (1e6 + self.drift_ppm) / self.period).round() as u128;
    }

    fn pass_any(&mut self, nanos: Range<u64>) {
        let nanos = self.random(nanos);
        self.pass(nanos);
    }

    pub fn ticks(&self) -> u64 {
        (self.fine_ticks / 1_000_000) as u64 & self.mask
    }

    pub fn set_ticks(&mut self, ticks: u64) {
        self.fine_ticks = u128::from(ticks) * 1_000_000;
    }

    /// A calibration call that takes up to 20 µs, and whose ticks are `wrong_by` nanoseconds off.
    pub fn sync_off_by(&mut self, wrong_by: i64) -> Result<(), GpuFault> {
        let before = self.now;
        self.pass_any(MICRO..10 * MICRO);
        let ticks = self.ticks().wrapping_add_signed((wrong_by as f64 / self.period) as i64);
        self.pass_any(MICRO..10 * MICRO);
        self.timeline.sync(ticks & self.mask, between(before, self.now))
    }

    pub fn sync(&mut self) {
        self.sync_off_by(0).unwrap();
    }

    /// A frame of 60 Hz: its stage starts 2 ms after its issue, and is seen in the next frame.
    pub fn run(&mut self) -> Reading {
        let issued = self.now;
        self.pass_any(2 * MILLI..2300 * MICRO);
        let (start, start_ticks) = (self.now, self.ticks());
        self.pass_any(3 * MILLI..3300 * MICRO);
        let (end, end_ticks) = (self.now, self.ticks());
        self.pass(issued + SECOND / 60 - end);
        let between = between(issued, self.now);
        Reading { ticks: start_ticks..end_ticks, between, ran: start..end }
    }

    fn report(&mut self, reading: Reading, is_true: bool) -> Result<(), GpuFault> {
        let name = self.truth.len().to_string();
        self.truth.push(is_true.then_some(reading.ran));
        let result = self.queue.stage_at("test", name, reading.ticks, reading.between);
        self.refused += u64::from(result.is_err());
        result
    }

    pub fn frame(&mut self) -> Reading {
        let reading = self.run();
        let _ = self.report(reading.clone(), true);
        reading
    }

    pub fn frames(&mut self, count: u64) {
        for _ in 0..count {
            self.frame();
        }
    }

    /// A frame whose reading is changed by `falsify`. It must be refused.
    #[track_caller]
    pub fn false_frame(&mut self, falsify: impl FnOnce(&mut Reading)) -> GpuFault {
        let mut reading = self.run();
        falsify(&mut reading);
        self.report(reading, false).unwrap_err()
    }

    /// Checks that every stage is counted as lost, or else lies within the bound that it states.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        let (report, trace) = self.recording.finish();
        let stages = stages(&trace);
        assert_eq!(report.events_lost, self.refused);
        assert_eq!(stages.len() as u64 + report.events_lost, self.truth.len() as u64);
        // Loss is noted in real time, which can overtake the simulated one on a slow machine.
        let whole = self.before_session..=self.now.max(Timestamp::now().as_boot_nanos());
        let mut times = (stages.iter().flat_map(|it| [it.start, it.end]))
            .chain(trace.samples.iter().map(|it| it.time))
            .chain(trace.slices.iter().map(|it| it.start));
        assert!(times.all(|time| whole.contains(&(time as u64))), "the trace is stretched");

        let mut outcome = Outcome {
            lost: report.events_lost,
            errors: Vec::new(),
            bounds: Vec::new(),
            has_overlaps: !stages.is_sorted_by(|earlier, later| earlier.end <= later.start),
        };
        for stage in stages {
            let ran =
                self.truth[stage.name.parse::<usize>().unwrap()].clone().expect("a false stage");
            let error = ran.start.abs_diff(stage.start as u64);
            assert!(error <= stage.bound as u64, "{stage:?} is {error} ns off");
            let duration_error = (ran.end - ran.start).abs_diff((stage.end - stage.start) as u64);
            assert!(duration_error < 2 * MICRO, "{stage:?} ran for {ran:?}");
            outcome.errors.push(error);
            outcome.bounds.push(stage.bound as u64);
        }
        outcome
    }
}
