//! Records into the environment's session, and then ends as its argument says.

use solco::prelude::*;

fn main() -> Result<(), solco::Error> {
    let _session = Session::from_env()?;
    trace_event!("app", "life");
    for _ in 0..100_000 {
        decoder::decode(&[]);
    }
    match std::env::args().nth(1).as_deref() {
        Some("exit") => std::process::exit(3),
        Some("panic") => panic!("on purpose"),
        _ => Ok(()),
    }
}
