//! Uses every macro. Without the recorder, `tools/test library` expects `instrumented` to
//! compile to the same machine code as `plain`.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use solco::prelude::*;

fn ready<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// Triples `input`.
#[inline(never)]
pub fn instrumented(input: u64) -> Option<u64> {
    let (flow, track) = (Flow::new(), Track::new("marker").parent(&Track::new("marker")).order(1));
    trace_event!("marker", format_args!("marker {input}"), input, debug = ?input; flow = flow);
    trace_scope!("marker", "marker").arg("marker", input);
    let span = trace_span!("marker", "marker", shown = %input; track = &track, flow_end = flow);
    span.arg("marker", [input]);
    trace_instant!("marker", "marker");
    trace_counter!("marker", "marker", input; unit = Unit::Bytes);
    trace_frame!("marker", "marker");
    track.slice_at("marker", "marker", Timestamp::now(), Timestamp::now());
    trace_slice!("marker", "marker", input; at = Timestamp::now()..Timestamp::now(), track = &track);
    trace_instant!("marker", "marker"; at = Timestamp::now());
    trace_counter!("marker", "marker", input; at = std::time::Instant::now());
    let extra = u64::from(trace_enabled!("marker"));
    ready(
        trace_task!("marker", "marker"; wakes = true).wrap(async { input.wrapping_mul(3 + extra) }),
    )
}

/// Triples `input`.
#[inline(never)]
pub fn plain(input: u64) -> Option<u64> {
    ready(async { input.wrapping_mul(3) })
}
