//! What a `tracing` span costs its thread under each layer, in one run. See docs/performance.md.
//!
//! `cargo run --release -p bridge-benchmark --features peer`

use std::hint::black_box;
use std::path::Path;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use tracing::{Dispatch, Instrument, info, info_span};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

/// Short enough that most batches run without being preempted.
const BATCH: u64 = 1_000;
const BATCHES: usize = 400;
const TARGET: f64 = 0.5;

type Work = fn(u64);

const WORKLOADS: [(&str, Work); 4] = [
    ("empty span", |_| drop(info_span!("empty").entered())),
    ("span, 2 fields", |index| {
        drop(info_span!("fields", index, text = black_box("sixteen bytes.ok")).entered());
    }),
    ("event, 1 field", |index| info!(index, "something happened")),
    ("future, 2 polls", |index| {
        let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
        let future = std::future::poll_fn(|_| polls.next().unwrap());
        let mut future = pin!(future.instrument(info_span!("future", index)));
        while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    }),
];

struct EmptyLayer;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for EmptyLayer {}

/// A column of the table. The guard flushes the layer's file.
type Column = (&'static str, Dispatch, Box<dyn std::any::Any>);

/// tracing-perfetto-file as it comes, at its cheapest, and recording what solco does.
#[cfg(feature = "peer")]
fn peers(folder: &Path) -> Vec<Column> {
    use tracing_perfetto_file::{PerfettoLayer, PerfettoLayerBuilder, SpanMode};

    let column = |name, set_up: fn(PerfettoLayerBuilder) -> PerfettoLayerBuilder| -> Column {
        let file = std::fs::File::create(folder.join(name)).unwrap();
        let (layer, guard) = set_up(PerfettoLayer::builder(file)).build();
        (name, registry().with(layer).into(), Box::new(guard))
    };
    vec![
        column("peer default", |peer| peer),
        column("peer threads", |peer| peer.span_mode(SpanMode::ThreadTracks)),
        column("peer + fields", |peer| peer.with_debug_annotations().with_source_locations()),
    ]
}

#[cfg(not(feature = "peer"))]
fn peers(_: &Path) -> Vec<Column> {
    println!("tracing-perfetto-file was not measured: it needs `--features peer`");
    Vec::new()
}

/// Each column's median nanoseconds per call, from batches that take turns.
fn measure(columns: &[Column], work: Work) -> Vec<f64> {
    let mut times = vec![Vec::new(); columns.len()];
    for _ in 0..BATCHES {
        for ((_, dispatch, _), times) in columns.iter().zip(&mut times) {
            let _default = tracing::dispatcher::set_default(dispatch);
            let start = Instant::now();
            (0..BATCH).for_each(work);
            times.push(start.elapsed().as_nanos() as f64 / BATCH as f64);
        }
    }
    let median = |mut times: Vec<f64>| *times.select_nth_unstable_by(BATCHES / 2, f64::total_cmp).1;
    times.into_iter().map(median).collect()
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let mut columns: Vec<Column> = vec![
        ("empty layer", registry().with(EmptyLayer).into(), Box::new(())),
        ("solco", registry().with(solco::tracing::layer()).into(), Box::new(())),
    ];
    columns.extend(peers(folder.path()));
    let names: String = columns.iter().map(|(name, ..)| format!("{name:>15}")).collect();
    println!("{:<24}{names}", "median ns");

    let row = |name: &str, times: &[f64]| {
        print!("{name:<24}{}", times.iter().map(|it| format!("{it:>15.1}")).collect::<String>());
    };
    for (name, work) in WORKLOADS {
        let session = solco::Session::builder().file(folder.path().join("solco")).start().unwrap();
        let times = measure(&columns, work);
        let report = session.finish().unwrap();
        assert!(report.is_clean() && report.events_written >= BATCH * BATCHES as u64, "{report}");
        row(name, &times);
        if let [_, solco, peer, ..] = times[..] {
            print!("   {:.2} x default", solco / peer);
            if name == WORKLOADS[0].0 {
                print!(", {} {TARGET}", if solco / peer <= TARGET { "within" } else { "MISSES" });
            }
        }
        println!();
    }
    row("empty span, no session", &measure(&columns[..2], WORKLOADS[0].1));
    println!();
}
