//! Records into the session of the environment, and then ends as its argument says.

use std::io::Write;
use std::time::Duration;

use solco::prelude::*;
use solco_test_programs::boot_nanos;

fn main() -> Result<(), solco::Error> {
    let session = Session::from_env()?;
    println!("recording: {}", session.is_recording());
    let ending = std::env::args().nth(1).unwrap_or_default();
    std::thread::spawn(|| drop(trace_scope!("other", "thread"))).join().unwrap();
    trace_event!("main", "open");
    (0..1000).for_each(|_| drop(trace_scope!("main", "work")));
    match ending.as_str() {
        "exit" => std::process::exit(3),
        "exit-on-thread" => drop(std::thread::spawn(|| std::process::exit(3)).join()),
        "panic" => panic!("on purpose"),
        "forget" => std::mem::forget(session),
        // Until the test closes the pipe.
        "tick" => loop {
            trace_instant!("main", "tick");
            if writeln!(std::io::stdout(), "{}", boot_nanos()).is_err() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        },
        _ => {}
    }
    Ok(())
}
