//! Records into the environment's session, and then ends as its argument says.

use std::pin::pin;
use std::task::{Context, Waker};

use solco::prelude::*;

fn main() -> Result<(), solco::Error> {
    let _session = Session::from_env()?;
    trace_event!("app", "life");
    let task = trace_task!("app", "task").wrap(async {
        let _span = trace_span!("app", "span");
        trace_counter!("app", "count", 7);
    });
    assert!(pin!(task).poll(&mut Context::from_waker(Waker::noop())).is_ready());
    for _ in 0..100_000 {
        decoder::decode(&[]);
    }
    match std::env::args().nth(1).as_deref() {
        Some("exit") => std::process::exit(3),
        Some("panic") => panic!("on purpose"),
        _ => Ok(()),
    }
}
