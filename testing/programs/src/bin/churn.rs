//! Repeats something that could leak, and prints what the process holds after a tenth of the
//! rounds and after all of them.

use solco::prelude::*;
use solco_test_programs::process_status;

fn holdings() -> String {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().count();
    let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    format!("{} {descriptors} {mappings} {}", process_status("VmRSS"), process_status("Threads"))
}

fn main() {
    let [what, rounds, path] = [1, 2, 3].map(|index| std::env::args().nth(index).unwrap());
    let rounds: u64 = rounds.parse().unwrap();
    let start = || Session::builder().file(&path).ring_size(64 << 10).start().unwrap();
    let on_thread =
        || std::thread::spawn(|| drop(trace_span!("t", "thread", text = %1))).join().unwrap();
    let session = (what != "sessions").then(start);
    for round in 1..=rounds {
        match what.as_str() {
            "sessions" => {
                let _session = start();
                on_thread();
                trace_instant!("t", "main");
            }
            "threads" => on_thread(),
            "names" => drop(trace_scope!("t", format_args!("name {round}"))),
            _ => {
                trace_counter!("t", format_args!("counter {round}"), 1; track = &Track::new(round.to_string()))
            }
        }
        if round == rounds / 10 || round == rounds {
            session.iter().for_each(|session| session.flush().unwrap());
            println!("{}", holdings());
        }
    }
}
