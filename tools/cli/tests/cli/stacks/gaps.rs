//! What sampling misses is made up for, or is said to be missing.

use std::path::Path;
use std::process::Command;

use solco::read::{Item, Reader, ThreadState};
use solco_test_support::Trace;
use solco_test_support::sampling::is_perf_allowed;
use tempfile::tempdir;

use super::from_outside::listening;
use super::{BURN, Perf, both_ways, command_in, compile, count, load, recorder, sampled_path};
use crate::{json, stdout};

fn record(perf: Perf, folder: &Path, source: &str) -> String {
    let program = compile(folder, "program", &[BURN, source].concat(), &["-pthread"]);
    perf.run(recorder(folder).arg(program))
}

both_ways!(an_answer_says_how_much_cpu_time_its_samples_cover);
fn an_answer_says_how_much_cpu_time_its_samples_cover(perf: Perf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    let settings = [("SOLCO_STACKS", "1"), ("SOLCO_THREAD_STATES", "1")];
    perf.run(Command::new(sampled_path()).arg("states").env("SOLCO_TRACE", &path).envs(settings));
    let answer = json(&[&"explain", &path, &"request"]);
    assert!(answer["sample_coverage"].as_f64().unwrap() > 0.3, "{answer:#}");
    assert!(stdout(&[&"explain", &path, &"request"]).contains("% of the CPU time"));

    // Neither hint is for a setting that is on, and the slice's own CPU time stands in for the states.
    assert!(!answer["missing"].to_string().contains("SOLCO_THREAD_STATES"), "{answer:#}");
    assert_eq!(answer["missing"].to_string().contains("perf_event_open"), perf == Perf::Denied);
    let running = answer["states"].as_array().unwrap().iter().find(|it| it["name"] == "running");
    assert!(running.unwrap()["time_ns"].as_u64().unwrap() >= 95_000_000, "{answer:#}");
}

both_ways!(the_report_of_a_second_client_has_only_its_own_counts);
fn the_report_of_a_second_client_has_only_its_own_counts(perf: Perf) {
    let folder = tempdir().unwrap();
    let (_host, pid) = listening(perf, folder.path(), "busy");
    for _ in 0..2 {
        let said = perf.run(&mut command_in(
            folder.path(),
            &["record", "-o", "trace", "-d", "400ms", "--stacks", "-p", &pid],
        ));
        let samples = load(folder.path().join("trace")).count("perf_sample");
        assert!(
            samples > 3 && said.contains(&format!(" {samples} samples by ")),
            "{samples}: {said}"
        );
    }
}

mod by_perf {
    use super::*;

    #[test]
    #[ignore = "needs perf_event_open and the trace processor"]
    fn threads_that_live_less_than_a_period_get_their_share() {
        assert!(is_perf_allowed());
        let folder = tempdir().unwrap();
        // Both do the same work: one in 3,000 threads, and one on the main thread.
        let source = "#include <pthread.h>
            #define WORK for (volatile int i = 0; i < rounds; i++);
            int rounds = 1000;
            __attribute__((noinline)) void *request(void *none) { WORK return none; }
            __attribute__((noinline)) void upkeep(void) { WORK }
            int main(void) {
                for (clock_t before = clock(); ; before = clock()) {
                    upkeep();
                    if (clock() - before > 250) break;
                    rounds += rounds / 8;
                }
                for (int i = 0; i < 3000; i++) {
                    pthread_t thread;
                    pthread_create(&thread, 0, request, 0);
                    pthread_join(thread, 0);
                    upkeep();
                }
            }";
        record(Perf::Allowed, folder.path(), source);
        let mut trace = load(folder.path().join("trace"));
        let [short, long] =
            ["request", "upkeep"].map(|it| count(&mut trace, &format!("stack glob '*>{it}>'")));
        assert!((60..=160).contains(&(100 * short / long)), "{short} and {long}");
    }

    #[test]
    #[ignore = "needs perf_event_open and the trace processor"]
    fn after_lost_records_no_state_or_sleep_goes_on() {
        assert!(is_perf_allowed());
        let folder = tempdir().unwrap();
        // The sleeper wakes while the recorder is stopped, and its CPU's ring is full.
        let source = r#"#include <pthread.h>
            #include <sched.h>
            #include <signal.h>
            #include <sys/prctl.h>
            #include <unistd.h>
            int wake[2];
            void *sleeper(void *none) { char byte; read(wake[0], &byte, 1); burn(600); return none; }
            int main(void) {
                cpu_set_t one = {0};
                pthread_t thread;
                CPU_SET(sched_getcpu(), &one);
                sched_setaffinity(0, sizeof one, &one);
                pipe(wake);
                pthread_create(&thread, 0, sleeper, 0);
                usleep(300000);
                kill(getppid(), SIGSTOP);
                burn(500);
                for (int i = 0; i < 5000; i++) prctl(PR_SET_NAME, "program");
                write(wake[1], "", 1);
                burn(100);
                kill(getppid(), SIGCONT);
                pthread_join(thread, 0);
            }"#;
        let said = record(Perf::Allowed, folder.path(), source);
        assert!(!said.contains(" 0 lost"), "{said}");
        let path = folder.path().join("trace");
        let mut trace = Trace::load_sampled(&path);
        let sleep: i64 = trace.one(
            "select max(dur) from slice where dur != 0 and extract_arg(arg_set_id, 'debug.stack') glob '*sleeper*'",
        );
        assert!(sleep > 0, "{sleep}");
        let repeats = "(select state, lag(state) over (partition by utid order by ts) as earlier from thread_state)
            where state = 'Running' and earlier = 'Running'";
        assert_eq!(trace.count(repeats), 0);
        assert!(json(&[&"summary", &path])["warnings"].to_string().contains("samples were lost"));
    }

    /// From v53 on the viewer ends a thread at that state, and with the main thread its process.
    #[test]
    #[ignore = "needs perf_event_open"]
    fn the_state_that_ends_a_process_is_its_last() {
        assert!(is_perf_allowed());
        let folder = tempdir().unwrap();
        let source = "#include <pthread.h>
            void *goes_on(void *none) { burn(600); return none; }
            int main(void) { pthread_t thread; pthread_create(&thread, 0, goes_on, 0); pthread_exit(0); }";
        record(Perf::Allowed, folder.path(), source);
        let path = folder.path().join("trace");
        let states: Vec<_> = Reader::open(&path)
            .unwrap()
            .filter_map(|item| match item {
                Item::State(it) if it.thread().name == "program" => {
                    Some((it.thread().tid == u64::from(it.thread().pid), it.state, it.time))
                }
                _ => None,
            })
            .collect();
        let (is_main, state, end) = *states.last().unwrap();
        assert_eq!((is_main, state), (true, ThreadState::Gone), "{states:?}");
        // The processor of the tests shows state 8 as `X`.
        let ends: Vec<u64> = Trace::load_sampled(&path).rows(
            "select ts from thread_state join thread using (utid) where is_main_thread and name = 'program' and state = 'X'",
        );
        assert_eq!(ends, [end]);
    }
}

both_ways!(a_cut_has_the_samples_and_states_of_its_time);
fn a_cut_has_the_samples_and_states_of_its_time(perf: Perf) {
    let folder = tempdir().unwrap();
    let [path, cut] = ["trace", "cut"].map(|name| folder.path().join(name));
    let settings = [("SOLCO_STACKS", "1"), ("SOLCO_THREAD_STATES", "1")];
    perf.run(
        Command::new(sampled_path())
            .args(["shares", "20"])
            .env("SOLCO_TRACE", &path)
            .envs(settings),
    );
    stdout(&[&"cut", &path, &"--from", &"200ms", &"--to", &"600ms", &"-o", &cut]);
    let (mut whole, mut part) = (load(&path), load(&cut));
    let samples = part.lines("select ts, thread, stack from samples order by ts");
    let (first, last): (u64, u64) =
        part.one("select min(ts) as first, max(ts) as last from samples");
    let theirs = whole.lines(&format!(
        "select ts, thread, stack from samples where ts between {first} and {last} order by ts"
    ));
    assert!(samples == theirs && samples.len() > 3 && last - first < 400_000_000);
    let with_lines = "stack_profile_frame where symbol_set_id is not null";
    assert!((1..=whole.count(with_lines)).contains(&part.count(with_lines)));
    let states = format!(
        "select ts, dur, state, tid from thread_state join thread using (utid) where name = 'untraced' and ts + dur > {first} and ts < {last} order by ts"
    );
    assert_eq!(part.lines(&states), whole.lines(&states));
}
