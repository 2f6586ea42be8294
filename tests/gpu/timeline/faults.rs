//! What drivers get wrong. `Simulator::finish` checks that each stage is right or counted as lost.

use solco::{GpuFault, GpuTimeline, Timestamp};

use super::simulator::{MICRO, MILLI, SECOND, Simulator, largest};

const TWELVE_SECONDS: i64 = 12 * SECOND as i64;

#[test]
fn a_zero_first_sample_does_not_become_the_anchor() {
    let mut gpu = Simulator::new(1.0);
    let now = Timestamp::from_boot_nanos(gpu.now);
    assert_eq!(gpu.timeline.sync(0, now..now), Err(GpuFault::Unwritten));
    assert_eq!(gpu.false_frame(|it| it.ticks = 0..0), GpuFault::Unwritten);
    assert_eq!(gpu.timeline.error_bound(), None);
    gpu.frames(10);
    assert_eq!(gpu.finish().lost, 1);
}

#[test]
fn impossible_values_are_lost_and_move_nothing() {
    let mut gpu = Simulator::new(1.0);
    gpu.sync();
    let old: Vec<_> = (0..10).map(|_| gpu.frame().ticks).collect();

    assert_eq!(gpu.false_frame(|it| it.ticks = it.ticks.end..it.ticks.start), GpuFault::Reversed);
    assert_eq!(gpu.false_frame(|it| it.ticks.start = 0), GpuFault::Unwritten);
    assert_eq!(gpu.false_frame(|it| it.ticks = u64::MAX..u64::MAX), GpuFault::Unwritten);
    assert_eq!(gpu.false_frame(|it| it.ticks.end = u64::MAX), GpuFault::TooLong);
    assert_eq!(gpu.false_frame(|it| it.ticks.start = old[0].start + 1), GpuFault::TooLong);
    assert_eq!(gpu.false_frame(|it| it.ticks = u64::MAX - 9..u64::MAX), GpuFault::Contradictory);
    assert_eq!(gpu.false_frame(|it| it.ticks = 1..2), GpuFault::Contradictory);
    let never = Timestamp::from_boot_nanos(u64::MAX);
    assert_eq!(gpu.false_frame(|it| it.between.end = never), GpuFault::BadBounds);
    assert_eq!(gpu.false_frame(|it| it.between.start = never), GpuFault::BadBounds);
    // A run of stale values agrees with itself, just as a counter that was set back would.
    for ticks in old {
        assert_eq!(gpu.false_frame(|it| it.ticks = ticks), GpuFault::Stale);
    }
    gpu.frames(10);

    let outcome = gpu.finish();
    assert_eq!(outcome.lost, 19);
    assert!(largest(&outcome.errors) < 20 * MICRO);
}

#[test]
fn a_36_bit_counter_wraps_whether_declared_or_not() {
    // Between stages, in mid-stage, and several times while nothing runs.
    let cases = [(MILLI, 0), (4 * MILLI, 0), (MILLI, 200 * SECOND)];
    for (is_declared, (until_wrap, idle)) in
        [true, false].into_iter().flat_map(|it| cases.map(|case| (it, case)))
    {
        let mut gpu = Simulator::new(1.0);
        (gpu.mask, gpu.drift_ppm) = ((1 << 36) - 1, 50.0);
        if is_declared {
            gpu.timeline = gpu.timeline.counter_bits(36);
        }
        gpu.set_ticks(gpu.mask - 10 * (SECOND / 60) - until_wrap);
        gpu.sync();
        gpu.frames(10);
        gpu.pass(idle);
        let reading = gpu.frame();
        assert_eq!(reading.ticks.end < reading.ticks.start, until_wrap == 4 * MILLI);
        gpu.frames(10);

        let outcome = gpu.finish();
        assert_eq!(outcome.lost, 0);
        assert!(idle != 0 || largest(&outcome.bounds) < 100 * MICRO, "the calibration is gone");
    }
}

#[test]
fn a_counter_that_is_reset_or_jumps_is_followed_after_two_lost_frames() {
    let mut gpu = Simulator::new(10.0);
    gpu.sync();
    gpu.frames(10);
    for ticks in [1, 1 << 60] {
        gpu.set_ticks(ticks);
        gpu.frames(10);
    }
    // With a pair to back it, the first stage is believed.
    gpu.set_ticks(1);
    assert_eq!(gpu.sync_off_by(0), Err(GpuFault::Contradictory));
    gpu.frames(10);

    let outcome = gpu.finish();
    assert_eq!(outcome.lost, 4);
    assert!(largest(&outcome.errors[26..]) < 20 * MICRO);
}

#[test]
fn a_counter_that_stands_still_while_the_gpu_sleeps_loses_nothing() {
    let mut gpu = Simulator::new(1.0);
    gpu.sync();
    for _ in 0..5 {
        gpu.frames(3);
        gpu.now += 7 * SECOND;
    }
    assert_eq!(gpu.finish().lost, 0);
}

#[test]
fn a_calibration_that_is_12_seconds_off_is_overruled_by_the_stages() {
    for wrong_by in [TWELVE_SECONDS, -TWELVE_SECONDS] {
        let mut gpu = Simulator::new(1.0);
        gpu.sync_off_by(wrong_by).unwrap();
        for _ in 0..5 {
            gpu.frames(10);
            for _ in 0..5 {
                assert_eq!(gpu.sync_off_by(wrong_by), Err(GpuFault::Contradictory));
            }
        }
        assert_eq!(gpu.finish().lost, 1);
    }
}

#[test]
fn a_wrong_calibration_before_every_stage_is_overruled_too() {
    let mut gpu = Simulator::new(1.0);
    for _ in 0..20 {
        let _ = gpu.sync_off_by(TWELVE_SECONDS);
        gpu.frame();
    }
    assert_eq!(gpu.finish().lost, 1);
}

#[test]
fn a_period_that_is_no_positive_number_is_refused() {
    let now = Timestamp::now();
    for period in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_eq!(GpuTimeline::new("GPU", period).sync(1, now..now), Err(GpuFault::BadPeriod));
    }
}

#[test]
fn arbitrary_input_never_panics_nor_leaves_its_bounds() {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, TestRunner};

    type Step = (bool, u64, u64, u64, u64);
    let ticks = prop_oneof![any::<u64>(), 0..2000_u64, (u64::MAX - 2000)..];
    let step = (any::<bool>(), ticks, 0..1000_u64, 0..SECOND, 0..10 * MILLI);
    let period = prop_oneof![any::<f64>(), 0.1..100.0, Just(f64::MAX), Just(f64::MIN_POSITIVE)];
    let input = (period, proptest::option::of(0..70_u32), proptest::collection::vec(step, 0..40));

    let recording = crate::rows::Recording::start();
    let (base, given) = (Timestamp::now().as_boot_nanos(), std::cell::Cell::new(0));
    let config = Config { failure_persistence: None, ..Config::default() };
    let feed = |(period, bits, steps): (f64, Option<u32>, Vec<Step>)| {
        let gpu = GpuTimeline::new("GPU", period);
        let gpu = bits.into_iter().fold(gpu, GpuTimeline::counter_bits);
        for (is_pair, ticks, length, at, room) in steps {
            let [earliest, latest] = [base + at, base + at + room];
            let between = Timestamp::from_boot_nanos(earliest)..Timestamp::from_boot_nanos(latest);
            let _ = if is_pair {
                gpu.sync(ticks, between)
            } else {
                given.set(given.get() + 1);
                let name = format!("{earliest} {latest}");
                gpu.queue("queue").stage_at(
                    "test",
                    name,
                    ticks..ticks.wrapping_add(length),
                    between,
                )
            };
            let _ = gpu.error_bound();
        }
        Ok(())
    };
    TestRunner::new(config).run(&input, feed).unwrap();

    let (report, trace) = recording.finish();
    let stages = crate::rows::stages(&trace);
    assert!(!stages.is_empty());
    assert_eq!(stages.len() as u64 + report.events_lost, given.get());
    for stage in stages {
        let (earliest, latest) = stage.name.split_once(' ').unwrap();
        let (earliest, latest): (i64, i64) = (earliest.parse().unwrap(), latest.parse().unwrap());
        assert!(earliest <= stage.start && stage.end <= latest, "{stage:?}");
    }
}
