use solco::prelude::*;
use solco::{PlainValue, Value};

struct Id(u64);

impl Value for Id {
    fn trace_value(&self) -> impl PlainValue {
        self.0
    }
}

fn main() {
    trace_slice!("io", "no times", bytes = 1);
    trace_instant!("io", "a number"; at = 5_u64);
    trace_event!("io", "a scope"; at = Timestamp::now());
    trace_instant!("io", "a list", ids = [Id(1)]);
}
