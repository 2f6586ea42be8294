use solco::prelude::*;

fn main() {
    trace_event!("net", "option"; flwo = Flow::new());
    trace_event!("net", "track"; track = &Track::new("disk"));
    trace_event!("net", "argument", 1 + 2);
    trace_counter!("net", "no value");
}
