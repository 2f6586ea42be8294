//! An axum server with tower-http's `TraceLayer`. Each request has two `tracing` spans and an event.

use std::any::Any;
use std::path::Path;

use axum::{Json, Router};
use dial9::Dial9HandleTokioExt;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tower_http::trace::{DefaultMakeSpan, DefaultOnResponse, TraceLayer};
use tracing::Level;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

#[allow(dead_code)]
#[path = "../../overhead/measure.rs"]
pub mod measure;

/// The argument for each, and its row's title.
pub const TRACERS: [(&str, &str); 8] = [
    ("none", "no subscriber"),
    ("empty", "a layer that does nothing"),
    ("layer", "solco's layer"),
    ("everything", "the same, with tokio, stacks, thread states and the heap"),
    ("dial9", "dial9, with its layer"),
    ("tracy", "tracing-tracy, with no viewer"),
    ("perfetto-file", "tracing-perfetto-file, as it comes"),
    ("perfetto-full", "the same, with fields and thread tracks"),
];

#[tracing::instrument(skip_all, fields(items = order["items"].as_array().map(Vec::len)))]
async fn price(order: Value) -> Value {
    let cost = |item: &Value| Some(item["count"].as_u64()? * item["cents"].as_u64()?);
    let total: u64 = order["items"].as_array().into_iter().flatten().filter_map(cost).sum();
    json!({"order": order, "total": total})
}

fn install(layer: impl Layer<Registry> + Send + Sync) {
    tracing_subscriber::registry().with(layer).with(LevelFilter::INFO).init();
}

/// Dropping the second result completes the trace.
fn start(tracer: &str, path: &Path) -> (Runtime, Box<dyn Any>) {
    struct Checked(Option<solco::Session>);
    impl Drop for Checked {
        fn drop(&mut self) {
            let report = self.0.take().unwrap().finish().unwrap();
            assert!(report.events_written != 0 && report.events_lost == 0, "{report}");
        }
    }
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).enable_all();
    let guard: Box<dyn Any> = match tracer {
        "none" => Box::new(()),
        "empty" => {
            install(tracing_subscriber::layer::Identity::new());
            Box::new(())
        }
        "layer" => {
            install(solco::tracing::layer());
            Box::new(Checked(Some(solco::Session::builder().file(path).start().unwrap())))
        }
        "everything" => {
            install(solco::tracing::layer());
            let session =
                solco::Session::builder().file(path).stacks(true).thread_states(true).heap(true);
            let session = Checked(Some(session.start().unwrap()));
            return (solco::build_tokio(&mut builder).unwrap(), Box::new(session));
        }
        "dial9" => {
            install(dial9_utils::tracing_layer::Dial9TracingLayer::new());
            let recorder = dial9::recorder(dial9::DiskBuffer::single_file(path).unwrap()).build();
            let runtime = recorder.handle().attach_tokio_runtime(builder, Default::default());
            return (runtime.unwrap(), Box::new(recorder));
        }
        "tracy" => {
            install(tracing_tracy::TracyLayer::default());
            Box::new(())
        }
        "perfetto-file" | "perfetto-full" => {
            let mut peer =
                tracing_perfetto_file::PerfettoLayer::builder(std::fs::File::create(path).unwrap());
            if tracer == "perfetto-full" {
                peer =
                    peer.span_mode(tracing_perfetto_file::SpanMode::Both).with_debug_annotations();
            }
            let (layer, guard) = peer.build();
            install(layer);
            Box::new(guard)
        }
        _ => panic!("{tracer:?} is none of {TRACERS:?}"),
    };
    (builder.build().unwrap(), guard)
}

/// Prints its port. At each line of its input it prints its CPU seconds, and at the end once more, after its trace.
pub fn serve() {
    let [_, tracer, path] = std::env::args().collect::<Vec<_>>().try_into().unwrap();
    let (runtime, guard) = start(&tracer, Path::new(&path));
    let spans = TraceLayer::new_for_http()
        .make_span_with(DefaultMakeSpan::new().level(Level::INFO))
        .on_response(DefaultOnResponse::new().level(Level::INFO));
    let handler = axum::routing::post(async |Json(order)| Json(price(order).await));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    runtime.spawn(
        axum::serve(listener, Router::new().route("/orders", handler).layer(spans)).into_future(),
    );
    let print_cpu = || println!("{}", measure::process_cpu().as_secs_f64());
    std::io::stdin().lines().for_each(|_| print_cpu());
    drop(runtime);
    drop(guard);
    print_cpu();
}
