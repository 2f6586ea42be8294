//! Process counters and metadata.
#![cfg(target_os = "linux")]

mod common;

use std::hint::black_box;
use std::time::{Duration, Instant};

use common::*;
use solco::Session;
use solco_test_support::{Trace, boot_nanos};

const MIB: f64 = (1 << 20) as f64;
/// How far a difference of two `cpu_millis` can be off: a tick each for user and system time.
const TICK_SLACK: f64 = 21.0;

fn samples(trace: &mut Trace, name: &str) -> Vec<(i64, f64)> {
    trace.rows(&format!(
        "select ts, value from counter join process_counter_track as track on track_id = track.id
         where name = '{name}' order by ts"
    ))
}

/// User and system time from another source than solco's, which counts in ticks of 10 ms.
fn cpu_millis() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    10.0 * times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
}

/// Returns once the drain has taken a sample that is newer than this call.
fn await_sample(session: &Session) {
    std::thread::sleep(Duration::from_millis(60));
    session.flush().unwrap();
}

#[test]
#[ignore = "needs the trace processor"]
fn counters_follow_memory_and_cpu_whatever_the_filter() {
    let turn = turn();
    let (path, before, start) = (turn.path("trace"), cpu_millis(), Instant::now());
    let builder = Session::builder().file(&path).categories("-*");
    let session = builder.process_counters(true).start().unwrap();
    await_sample(&session);
    let busy_from = cpu_millis();
    let ballast = black_box(vec![1_u8; 96 << 20]);
    while cpu_millis() < busy_from + 300.0 {}
    let busy = cpu_millis() - busy_from;
    await_sample(&session);
    drop(ballast);
    let (idle_from, idle_start) = (cpu_millis(), boot_nanos());
    await_sample(&session);
    await_sample(&session);
    let (idle_end, idle) = (boot_nanos(), cpu_millis() - idle_from);
    session.finish().unwrap();
    let (used, elapsed) = (cpu_millis() - before, start.elapsed());

    let mut trace = Trace::load(path);
    let memory = samples(&mut trace, "resident memory");
    let peak = memory.iter().map(|(_, bytes)| *bytes).fold(0.0, f64::max);
    for (_, low) in [memory[0], memory[memory.len() - 1]] {
        assert!((90.0..110.0).contains(&((peak - low) / MIB)), "{memory:?}");
    }
    assert!(memory.len() as u128 <= elapsed.as_millis() / 50 + 2, "{memory:?}");

    // Each value holds from its own time until the next sample's.
    let cpu = samples(&mut trace, "CPU use");
    let millis_within = |start: i64, end: i64| -> Vec<f64> {
        let periods = cpu.iter().zip(&memory[1..]);
        let periods = periods.filter(|((from, _), (to, _))| start <= *from && *to <= end);
        periods.map(|((from, percent), (to, _))| (to - from) as f64 * percent / 1e8).collect()
    };
    let area: f64 = millis_within(0, i64::MAX).iter().sum();
    assert!(
        (busy - TICK_SLACK..used + TICK_SLACK).contains(&area),
        "{area} ms, not {busy}..{used}"
    );
    let idle_area = millis_within(idle_start, idle_end).into_iter().reduce(|sum, it| sum + it);
    assert!(idle_area.unwrap() < idle + TICK_SLACK, "{cpu:?}");
    let units = trace
        .lines("select name, unit from counter_track where name not glob 'solco: *' order by name");
    assert_eq!(units, ["CPU use|% of a core", "resident memory|bytes"]);
}

fn metadata(trace: &mut Trace) -> Vec<(String, String)> {
    trace.rows("select substr(name, 4) as key, str_value from metadata where name glob 'cr-*' order by key")
}

#[test]
#[ignore = "needs the trace processor"]
fn a_plain_trace_says_how_it_was_made_and_when_it_ended() {
    let mut trace = record(|| ());
    assert_eq!(trace.lines("select name from counter_track"), ["solco: end of recording"]);
    let (keys, values): (Vec<_>, Vec<_>) = metadata(&mut trace).into_iter().unzip();
    assert_eq!(keys, ["solco.boot_id", "solco.clock", "solco.command_line", "solco.version"]);
    let values = &values[1..];
    assert!(["rdtsc", "cntvct_el0", "CLOCK_BOOTTIME"].contains(&&*values[0]), "{values:?}");
    assert_eq!(std::env::current_exe().unwrap().file_name().unwrap(), &*values[1]);
    let manifest = include_str!("../../../Cargo.toml");
    assert!(manifest.contains(&format!("\nversion = {:?}\n", values[2])), "{values:?}");
}

#[test]
#[ignore = "needs the trace processor"]
fn the_users_metadata_adds_replaces_removes_and_is_cut() {
    let builder = Session::builder()
        .metadata("level", "cave")
        .metadata("level", 7)
        .metadata("long", "€".repeat(5000))
        .metadata("solco.boot_id", "")
        .metadata("solco.clock", "")
        .metadata("solco.version", "")
        .metadata("solco.command_line", "hidden");
    let long = format!("{}…[cut]", "€".repeat(4096 / 3));
    let expected = [("level", "7"), ("long", &long), ("solco.command_line", "hidden")];
    let expected = expected.map(|(key, value)| (key.to_owned(), value.to_owned()));
    assert_eq!(metadata(&mut record_with(builder, || ())), expected);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_flight_recorder_keeps_the_metadata_after_it_has_wrapped() {
    let turn = turn();
    let builder = Session::builder().in_memory(1 << 20).process_counters(true);
    let session = builder.metadata("level", "cave").start().unwrap();
    (0..100_000).for_each(|index| tracing::info_span!("step", index).in_scope(|| ()));
    await_sample(&session);
    session.snapshot(turn.path("trace")).unwrap();

    let mut trace = Trace::load(turn.path("trace"));
    let index = argument("index");
    let (oldest, newest): (u64, u64) = trace.one(&format!(
        "select min({index}) as oldest, max({index}) as newest from slice
         where extract_arg(arg_set_id, 'source.file_name') is not null"
    ));
    assert!(oldest > 0 && newest == 99_999, "{oldest}..={newest}");
    assert!(metadata(&mut trace).contains(&("level".to_owned(), "cave".to_owned())));
    assert!(!samples(&mut trace, "resident memory").is_empty());
}
