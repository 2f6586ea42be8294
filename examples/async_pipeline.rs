//! A batching pipeline on tokio, with an arrow for each item from its producer to the thread
//! that computes its batch. Writes async_pipeline.perfetto-trace.
//!
//! `cargo run --release --example async_pipeline`

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use solco::prelude::*;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

const TRACE: &str = "async_pipeline.perfetto-trace";
const PRODUCERS: usize = 3;
const ITEMS_EACH: usize = 8;
const BATCH_ITEMS: usize = 4;
const ITEM_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    flows: Vec<Flow>,
    /// Dropped with the batch, which makes room for more items.
    room: Vec<OwnedSemaphorePermit>,
    /// Begins in a task and ends on the worker thread.
    queued: Option<Span>,
}

struct Pipeline {
    room: Arc<Semaphore>,
    filling: Mutex<Batch>,
    full: Sender<Batch>,
    queue_track: Track,
}

async fn produce(pipeline: Arc<Pipeline>, producer: usize) {
    for item in 0..ITEMS_EACH {
        let (flow, bytes) = (Flow::new(), vec![(producer + item) as u8; ITEM_BYTES]);

        // Each await has its own span, so the trace shows which one the task is stuck in.
        let span = trace_span!("pipeline", "wait for room", item; flow = flow);
        let room = Arc::clone(&pipeline.room).acquire_owned().await.expect("it is never closed");
        drop(span);
        trace_counter!("pipeline", "room", pipeline.room.available_permits(); unit = Unit::Count);

        let span = trace_span!("pipeline", "take lock", item);
        let mut batch = pipeline.filling.lock().await;
        drop(span);

        let _span = trace_span!("pipeline", "copy", item, bytes = bytes.len(); flow = flow);
        batch.bytes.extend(bytes);
        // As if to a device, which says when it is done.
        tokio::time::sleep(Duration::from_micros(100)).await;
        batch.flows.push(flow);
        batch.room.push(room);
        if batch.flows.len() == BATCH_ITEMS {
            batch.queued = Some(trace_span!("pipeline", "queued"; track = &pipeline.queue_track));
            pipeline.full.send(std::mem::take(&mut batch)).expect("the worker has stopped");
        }
    }
}

fn compute(batches: Receiver<Batch>) -> u64 {
    let digest = |mut batch: Batch| {
        drop(batch.queued.take());
        trace_event!("worker", "compute batch", items = batch.flows.len(); flow_end = &batch.flows);
        let mix = |state: u64, byte: &u8| (state ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        (0..2).fold(0, |state, _| batch.bytes.iter().fold(state, mix))
    };
    batches.into_iter().map(digest).fold(0, u64::wrapping_add)
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::builder().file(TRACE).start()?;
    let (full, batches) = channel();
    let worker = std::thread::Builder::new().name("worker".into()).spawn(|| compute(batches))?;
    let room = Arc::new(Semaphore::new(2 * BATCH_ITEMS));
    let pipeline = Arc::new(Pipeline {
        room,
        filling: Mutex::default(),
        full,
        queue_track: Track::new("batch queue"),
    });

    let mut producers = tokio::task::JoinSet::new();
    for producer in 0..PRODUCERS {
        let task = trace_task!("pipeline", "producer", producer; wakes = true);
        producers.spawn(task.wrap(produce(Arc::clone(&pipeline), producer)));
    }
    drop(pipeline);
    producers.join_all().await;
    let digest = worker.join().map_err(|_| "the worker panicked")?;

    println!("The digest is {digest:016x}.\n{TRACE}: {}", session.finish()?);
    println!(
        "Open it at https://ui.perfetto.dev and select a \"compute batch\" to see its arrows."
    );
    Ok(())
}
