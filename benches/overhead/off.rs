//! An event that is not recorded.

use std::hint::black_box;

use solco::prelude::*;

use crate::measure::{against_floor, cost_row};
use crate::recording;

#[inline(always)]
pub fn two_arguments(index: u64) {
    trace_event!("bench", "off", index, text = black_box("sixteen bytes.ok"));
}

pub fn run() {
    cost_row("no session", against_floor(two_arguments), Some(0.05));
    let cost = recording(Session::builder().categories("-bench"), || against_floor(two_arguments));
    cost_row("category off", cost, Some(0.05));
}
