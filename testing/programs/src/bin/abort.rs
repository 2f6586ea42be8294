//! Usage: `abort file|memory FOLDER`. `tools/test abort` reads the trace that it leaves.

use solco::Triggers;
use solco::prelude::*;

fn main() -> Result<(), solco::Error> {
    let [_, destination, folder] = std::env::args().collect::<Vec<_>>().try_into().unwrap();
    // This runs just before solco's own hook, too late for the drain's next regular pass.
    std::panic::set_hook(Box::new(|_| trace_instant!("app", "last words")));
    let builder = match destination.as_str() {
        "file" => Session::builder().file(format!("{folder}/trace")),
        _ => Session::builder()
            .in_memory(8 << 20)
            .triggers(Triggers::new(format!("{folder}/snapshot")).on_panic()),
    };
    let _session = builder.start()?;

    std::thread::spawn(|| drop(trace_scope!("app", "other"))).join().unwrap();
    trace_event!("app", "doomed");
    (0..1000).for_each(|_| drop(trace_scope!("app", "work")));
    panic!("on purpose");
}
