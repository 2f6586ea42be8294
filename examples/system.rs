//! A service that Perfetto's `traced` daemon can record at any time. See docs/system-tracing.md.
//!
//! `cargo run --features system --example system [SECONDS]`

use std::sync::mpsc;
use std::time::{Duration, Instant};

use solco::prelude::*;

fn serve(request: u64, flow: Flow) {
    trace_event!("server", "serve", request; flow_end = flow);
    for (step, millis) in [("parse", 2), ("query", 5 + request % 7), ("reply", 1)] {
        trace_event!("server.steps", step);
        std::thread::sleep(Duration::from_millis(millis));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let seconds = std::env::args().nth(1).map_or(Ok(60), |text| text.parse())?;
    let session = Session::builder().system().start()?;
    match session.connection_error() {
        None => println!("connected; record with the `perfetto` command"),
        Some(why) => println!("still trying: {why}"),
    }

    let (queue, requests) = mpsc::channel();
    let worker = std::thread::Builder::new().name("worker".to_owned()).spawn(move || {
        for (request, flow, span) in requests {
            serve(request, flow);
            drop::<Span>(span);
        }
    })?;
    let end = Instant::now() + Duration::from_secs(seconds);
    for request in (0..).take_while(|_| Instant::now() < end) {
        std::thread::sleep(Duration::from_millis(20));
        let flow = Flow::new();
        trace_event!("server", "accept", request; flow = flow);
        trace_counter!("server", "request size", 400 + request * 37 % 200; unit = Unit::Bytes);
        queue.send((request, flow, trace_span!("server", "request", request)))?;
    }
    drop(queue);
    worker.join().expect("the worker does not panic");
    println!("{}", session.finish()?);
    Ok(())
}
