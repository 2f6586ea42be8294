//! A program that samples itself.

use std::path::Path;
use std::process::Command;

use solco_test_support::Trace;
use tempfile::tempdir;

use super::{
    Perf, assert_mostly, both_ways, compile, count, is_emulated, load, recorder, sampled_path,
};
use crate::{snapshot, text};

/// Returns the trace, and what the report says.
fn sample(perf: Perf, variable: &str, arguments: &[&str]) -> (Trace, String) {
    let (folder, mut command) = (tempdir().unwrap(), Command::new(sampled_path()));
    let path = folder.path().join("trace");
    let report = perf.run(command.args(arguments).env("SOLCO_TRACE", &path).env(variable, "1"));
    (load(path), report)
}

fn last_value(trace: &mut Trace, name: &str) -> u64 {
    trace.one(&format!(
        "select cast(coalesce(max(value), 0) as int) from counter join track on track.id = track_id where name glob '{name}'"
    ))
}

both_ways!(a_thread_without_macros_has_whole_stacks_in_their_true_shares);
fn a_thread_without_macros_has_whole_stacks_in_their_true_shares(perf: Perf) {
    let (mut trace, report) = sample(perf, "SOLCO_STACKS", &["shares", "30"]);
    let method = if perf == Perf::Allowed { "perf_event_open" } else { "timer and signal" };
    let (all, rate) = (
        trace.count("perf_sample"),
        last_value(&mut trace, &format!("solco: samples a second, by {method}")),
    );
    assert!(
        report.starts_with(&format!("{all} samples by {method} at {rate} a second")),
        "{report}"
    );
    assert!(
        rate >= 100 && all + last_value(&mut trace, "solco: samples lost") > rate * 8 / 10,
        "{report}"
    );

    assert_mostly(&mut trace, "untraced", "*std::sys::*thread_start>*>sampled::linux::burn>*");
    let [three, one] = ["three_parts", "one_part"]
        .map(|it| count(&mut trace, &format!("stack glob '*linux::{it}>*'")));
    // Timers give only some 250 samples here. The benchmark holds the share to 3 points.
    assert!((60..=90).contains(&(100 * three / (three + one))), "{three} and {one}");
    assert_eq!(count(&mut trace, "thread = 'untraced' and stack glob '[[]cut]*'"), 0);
    assert_eq!(count(&mut trace, "thread glob 'solco-*' or process != 'sampled'"), 0);
    assert_eq!(
        count(
            &mut trace,
            "thread = 'untraced' and ts not between (select ts from slice) and (select ts + dur from slice)"
        ),
        0
    );

    let source =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sampled.rs"))
            .unwrap();
    let line = 1 + source.lines().position(|line| line.contains("The line that the test")).unwrap();
    let symbols = trace.lines(
            "select distinct symbol.name, source_file glob '*/examples/sampled.rs' as is_in_file, line_number
             from stack_profile_frame frame join stack_profile_symbol symbol using (symbol_set_id)
             where frame.name glob '*::three_parts' and symbol.name glob '*inlined'",
        );
    assert!(
        symbols.len() == 1 && symbols[0].ends_with(&format!("inlined|1|{line}")),
        "{symbols:?}"
    );
}

both_ways!(recursion_malloc_handlers_forks_and_many_threads);
fn recursion_malloc_handlers_forks_and_many_threads(perf: Perf) {
    let (mut trace, report) = sample(perf, "SOLCO_STACKS", &["rough"]);
    assert_mostly(
        &mut trace,
        "shallow",
        &format!("*thread_start>*>{}*", "sampled::linux::recurse>".repeat(301)),
    );
    assert_mostly(&mut trace, "deep", "[[]cut]>sampled::linux::recurse>*burn>*");
    assert_mostly(&mut trace, "handler", "*thread_start>*interrupted>*raise>*in_handler>*burn>*");
    // These need a sampler that keeps up.
    if !is_emulated() {
        let past_the_copy =
            "*thread_start>*[[]callers read later]>sampled::linux::large_frame>*burn>*";
        assert_mostly(&mut trace, "large", past_the_copy);
        assert_mostly(&mut trace, "among many", "*thread_start>*burn>*");
        assert!(perf == Perf::Denied || count(&mut trace, "thread = 'brief'") > 20);
    }
    assert!(
        count(
            &mut trace,
            "stack glob '*thread_start>*>malloc>*' or stack glob '*thread_start>*free>*'"
        ) > 0
    );
    assert_eq!(count(&mut trace, "stack glob '*one_part*'"), 0, "the forked child was sampled");

    let cut = count(&mut trace, "stack glob '[[]cut]*'");
    assert!(report.contains(&format!(" {cut} stacks cut")), "{report}");
    assert_eq!(last_value(&mut trace, "solco: stacks cut"), cut);
}

both_ways!(the_host_keeps_its_calls_its_handlers_and_its_descriptors);
fn the_host_keeps_its_calls_its_handlers_and_its_descriptors(perf: Perf) {
    let (mut trace, report) = sample(perf, "SOLCO_STACKS", &["guarded"]);
    assert_eq!(report.lines().nth(1), Some(""), "it has no problems");
    assert_mostly(&mut trace, "afterwards", "*burn>*");
}

#[test]
fn a_thread_that_waits_for_signals_gets_none_from_a_timer() {
    let settings = [("SOLCO_TRACE", "/dev/null"), ("SOLCO_STACKS", "1")];
    let report = Perf::Denied.run(Command::new(sampled_path()).arg("sigwait").envs(settings));
    assert!(report.contains("by timer and signal"), "{report}");
}

both_ways!(a_library_that_is_overwritten_gets_its_new_names);
fn a_library_that_is_overwritten_gets_its_new_names(perf: Perf) {
    let folder = tempdir().unwrap();
    let path = library(folder.path(), "plugin", "old_hot", &["-g3"]);
    let next = library(folder.path(), "next", "new_hot", &[]);
    let (mut trace, _) = sample(perf, "SOLCO_STACKS", &["reload", &path, &next]);
    assert_mostly(&mut trace, "before", "*call_library>work>old_hot>");
    assert_mostly(&mut trace, "after", "*call_library>work>new_hot>");
}

fn library(folder: &Path, name: &str, function: &str, options: &[&str]) -> String {
    let source = format!(
        "static __attribute__((noinline)) void hot(void) __asm__(\"{function}\");
         static void hot(void) {{ for (volatile int i = 0; i < 300000; i++); }}
         void work(void) {{ hot(); hot(); }}"
    );
    compile(folder, name, &source, &[&["-shared", "-fPIC"], options].concat())
        .to_str()
        .unwrap()
        .to_owned()
}

both_ways!(libraries_that_come_and_go_or_are_stripped_or_corrupt);
fn libraries_that_come_and_go_or_are_stripped_or_corrupt(perf: Perf) {
    let folder = tempdir().unwrap();
    let names = [
        ("first", "_ZN4demo5firstEi", &[][..]),
        ("second", "second_hot", &[]),
        ("stripped", "gone", &["-s"]),
        ("corrupt", "garbled", &["-g"]),
    ];
    let paths =
        names.map(|(name, function, options)| library(folder.path(), name, function, options));
    // The loader needs no section headers, which come last.
    let mut bytes = std::fs::read(&paths[3]).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    bytes.iter_mut().rev().take(4000).for_each(|byte| *byte = random.u8(..));
    std::fs::write(&paths[3], bytes).unwrap();

    let arguments: Vec<_> =
        ["libraries"].into_iter().chain(paths.iter().map(String::as_str)).collect();
    let (mut trace, _) = sample(perf, "SOLCO_STACKS", &arguments);
    assert_mostly(&mut trace, "first", "*call_library>work>demo::first(int)>");
    assert_mostly(&mut trace, "second", "*call_library>work>second_hot>");
    assert_mostly(&mut trace, "stripped", "*call_library>work>stripped+0x*>");
    assert_mostly(&mut trace, "corrupt", "[[]cut]>corrupt+0x*>");
    // They take turns at one address.
    assert_eq!(
        count(
            &mut trace,
            "thread != 'first' and stack glob '*demo::*' or thread != 'second' and stack glob '*second_hot*'"
        ),
        0
    );
    assert_eq!(
        trace.count("stack_profile_mapping where name glob '*/stripped' and length(build_id) = 40"),
        1
    );
}

both_ways!(a_slices_time_is_split_and_its_long_sleep_has_a_stack);
fn a_slices_time_is_split_and_its_long_sleep_has_a_stack(perf: Perf) {
    let (mut trace, report) = sample(perf, "SOLCO_THREAD_STATES", &["states"]);
    let (name, millis, stack): (String, i64, String) = trace.one(
            "select slice.name, dur / 1000000 as millis, extract_arg(arg_set_id, 'debug.stack') as stack from slice
             join track on track.id = track_id where track.name glob 'worker *' and slice.name glob '*waits_for_reply'",
        );
    assert_eq!(name, "asleep in sampled::linux::waits_for_reply");
    assert!(stack.contains("examples/sampled.rs:") && stack.contains("thread_start"), "{stack}");
    assert_eq!(trace.count("perf_sample"), 0);
    if perf == Perf::Denied {
        let cpu: u64 = trace.one("select extract_arg(arg_set_id, 'debug.solco_cpu_ns') as cpu from slice where name = 'request'");
        assert!((100_000_000..150_000_000).contains(&cpu) && millis == 0, "{cpu}");
        assert!(report.contains("there are no thread states") && trace.count("thread_state") == 0);
        return;
    }
    let [running, asleep, all] = ["state = 'Running'", "state = 'S'", "1"].map(|condition| {
            trace.one::<i64>(&format!(
                "select sum(min(it.ts + it.dur, slice.ts + slice.dur) - max(it.ts, slice.ts)) as nanos
                 from slice join thread_track on thread_track.id = track_id join thread_state it using (utid)
                 where slice.name = 'request' and it.ts < slice.ts + slice.dur and it.ts + it.dur > slice.ts and {condition}"
            ))
        });
    assert!(
        running >= 95_000_000 && asleep >= 595_000_000 && millis >= 595,
        "{running} {asleep} {millis}"
    );
    assert_eq!(all, trace.one::<i64>("select dur from slice where name = 'request'"));
}

both_ways!(a_slow_frames_snapshot_has_its_samples_and_so_has_the_buffer);
fn a_slow_frames_snapshot_has_its_samples_and_so_has_the_buffer(perf: Perf) {
    let (folder, mut command) = (tempdir().unwrap(), Command::new(sampled_path()));
    let buffer = folder.path().join("buffer");
    command.arg("frames").arg(folder.path().join("slow")).env("SOLCO_BUFFER", &buffer);
    perf.run(command.envs([
        ("SOLCO_STACKS", "1"),
        ("SOLCO_THREAD_STATES", "1"),
        ("SOLCO_CATEGORIES", "t"),
    ]));
    let in_frame = "stack glob '*recurse>*burn>*' and ts < (select ts + dur from slice where name = 'frame' and dur > 0)";
    let counts = [folder.path().join("slow.0001"), snapshot(&buffer)]
        .map(|path| count(&mut load(path), in_frame));
    assert!(counts[0] >= 5 && counts[0] == counts[1], "{counts:?}");
}

#[test]
fn a_rate_that_is_not_possible_is_refused() {
    for (rate, cause) in [("0", "use 1 to 10000"), ("fast", "is not a whole number")] {
        let mut command = Command::new(sampled_path());
        let output = command
            .arg("rough")
            .envs([("SOLCO_TRACE", "/dev/null"), ("SOLCO_STACK_RATE", rate)])
            .output();
        assert!(text(&output.unwrap().stderr).contains(cause));
    }
}

both_ways!(the_kernels_clock_and_the_linkers_stubs_have_their_callers);
fn the_kernels_clock_and_the_linkers_stubs_have_their_callers(perf: Perf) {
    let folder = tempdir().unwrap();
    let source = "#include <time.h>
        int main(void) {
            struct timespec now;
            while (clock() < CLOCKS_PER_SEC) for (int i = 0; i < 100000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
        }";
    perf.run(recorder(folder.path()).arg(compile(folder.path(), "program", source, &[])));
    let mut trace = load(folder.path().join("trace"));
    let whole = "samples where stack glob '_start>*main>*'";
    let cut = trace.lines(&format!(
        "select stack from samples where stack glob '[[]cut]*'
         and ts between (select min(ts) from {whole}) and (select max(ts) from {whole})"
    ));
    assert!(cut.is_empty() && trace.count(whole) > 50, "{cut:?}");
}
