//! The async stage: packs each frame and hands it to a slow store, while the next one renders.

use std::sync::Arc;
use std::time::Duration;

use solco::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

pub struct Archive {
    runtime: Runtime,
    store: Arc<Mutex<Vec<u8>>>,
    saves: std::cell::RefCell<JoinSet<()>>,
}

/// Run-length encoding.
fn pack(pixels: &[u8]) -> Vec<u8> {
    trace_event!("archive", "pack", bytes = pixels.len());
    let runs = pixels.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(255));
    runs.flat_map(|run| [run.len() as u8, run[0]]).collect()
}

async fn save(store: Arc<Mutex<Vec<u8>>>, pixels: Vec<u8>) {
    let packed = pack(&pixels);
    let waiting = trace_span!("archive", "wait for store");
    let mut store = store.lock().await;
    drop(waiting);

    let _span = trace_span!("archive", "upload", bytes = packed.len());
    // The store takes about 5 MB a second.
    tokio::time::sleep(Duration::from_micros(packed.len() as u64 / 5)).await;
    store.extend(packed);
    trace_counter!("archive", "stored", store.len(); unit = Unit::Bytes);
}

impl Archive {
    pub fn open() -> std::io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("archive")
            .enable_time()
            .build()?;
        Ok(Self { runtime, store: Arc::default(), saves: Default::default() })
    }

    pub fn save(&self, frame: u32, pixels: Vec<u8>) {
        let task =
            trace_task!("archive", "save", frame).wrap(save(Arc::clone(&self.store), pixels));
        self.saves.borrow_mut().spawn_on(task, self.runtime.handle());
    }

    /// Waits for the saves, and returns the archive's size.
    pub fn close(self) -> usize {
        trace_event!("archive", "close archive");
        self.runtime.block_on(self.saves.into_inner().join_all());
        self.store.blocking_lock().len()
    }
}
