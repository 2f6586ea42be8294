//! A bank with three faults: a leak, a contended lock and a deadlock. docs/heap.md and docs/locks.md
//! find them. It hangs after two seconds, until you end it.
//!
//! ```sh
//! SOLCO_BUFFER=bank.buffer SOLCO_HEAP=1 cargo run --release --features heap,locks --example bank
//! ```

use std::alloc::System;
use std::thread;
use std::time::{Duration, Instant};

use solco::sync::{Mutex, RwLock};
use solco::{Session, trace_event};

#[global_allocator]
static HEAP: solco::Heap<System> = solco::Heap::new(System);

static RATES: RwLock<Vec<f64>> = RwLock::named("rates", Vec::new());
static RECEIPTS: Mutex<Vec<String>> = Mutex::named("receipts", Vec::new());
static CHECKING: Mutex<i64> = Mutex::named("checking", 1000);
static SAVINGS: Mutex<i64> = Mutex::named("savings", 1000);

#[inline(never)]
fn render_statement(customer: u64) -> String {
    trace_event!("bank", "render statement");
    (0..4000).map(|line| format!("{customer:>8} {line:>8} {:>30}\n", "payment")).collect()
}

#[inline(never)]
fn keep_receipt(statement: &str) {
    trace_event!("bank", "keep receipt");
    RECEIPTS.lock().push(statement.to_owned());
}

fn serve(customer: u64) {
    trace_event!("bank", "serve", customer);
    let _rate = RATES.read().first().copied();
    keep_receipt(&render_statement(customer));
    thread::sleep(Duration::from_millis(4));
}

fn refresh_rates() {
    trace_event!("bank", "refresh rates");
    let mut rates = RATES.write();
    *rates = download_rates();
}

fn download_rates() -> Vec<f64> {
    trace_event!("bank", "download");
    thread::sleep(Duration::from_millis(120));
    vec![1.08, 0.86]
}

fn transfer(from: &Mutex<i64>, to: &Mutex<i64>) {
    trace_event!("bank", "transfer");
    let mut from = from.lock();
    thread::sleep(Duration::from_millis(20));
    let mut to = to.lock();
    (*from, *to) = (*from - 10, *to + 10);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _session = Session::from_env()?;
    let closing_time = Instant::now() + Duration::from_secs(2);
    for (name, from, to) in [("teller 1", &CHECKING, &SAVINGS), ("teller 2", &SAVINGS, &CHECKING)] {
        thread::Builder::new().name(name.to_owned()).spawn(move || {
            (0..).take_while(|_| Instant::now() < closing_time).for_each(serve);
            loop {
                transfer(from, to);
            }
        })?;
    }
    while Instant::now() < closing_time {
        thread::sleep(Duration::from_millis(300));
        refresh_rates();
    }
    println!("the bank is closing, and will never finish");
    loop {
        thread::park();
    }
}
