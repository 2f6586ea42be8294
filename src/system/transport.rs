//! Takes packets to the daemon: through its shared buffer, or inside frames if it has none.
//!
//! A packet is never dropped here, because a lost end would shift later slices. If the daemon is
//! slow, the drain waits, as it would for a slow disk. The rings then fill, and their threads
//! wait or drop whole slices and count them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use solco_format::proto::commit_data_request::ChunksToMove;
use solco_format::proto::{CommitDataRequest, RegisterTraceWriterRequest};

use super::chunks::{self, ChunkWriter};
use super::connection::{Connection, MAX_FRAME_BYTES, Method};
use super::pages::Pages;

/// The highest writer id that every daemon takes.
const MAX_WRITER_ID: u16 = 1023;
const INLINE_CHUNK_BYTES: usize = 16 << 10;
/// How much may wait for a commit. The daemon copies it while the drain encodes more.
const COMMIT_BYTES: usize = MAX_FRAME_BYTES / 2;
const COMMIT_CHUNKS: usize = 64;

pub(super) struct DaemonTransport {
    connection: Arc<Connection>,
    /// `None` if the daemon is on another machine.
    pages: Option<Pages>,
    idle_writers: VecDeque<ChunkWriter>,
    uncommitted: Vec<ChunksToMove>,
    inline_bytes: usize,
    scratch: Vec<u8>,
    is_confirmed: bool,
}

impl DaemonTransport {
    pub fn new(connection: Arc<Connection>, pages: Option<Pages>) -> Self {
        let chunk_bytes = pages.as_ref().map_or(INLINE_CHUNK_BYTES, Pages::largest_chunk);
        Self {
            connection,
            pages,
            idle_writers: (1..=MAX_WRITER_ID).map(|id| ChunkWriter { id, next_chunk: 0 }).collect(),
            uncommitted: Vec::new(),
            inline_bytes: 0,
            scratch: vec![0; chunk_bytes],
            is_confirmed: true,
        }
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    /// A writer for the daemon's `buffer`, if more than `spare` are left.
    pub fn take_writer(&mut self, buffer: u32, spare: usize) -> Option<ChunkWriter> {
        if self.idle_writers.len() <= spare {
            return None;
        }
        let writer = self.idle_writers.pop_front()?;
        let request = RegisterTraceWriterRequest {
            trace_writer_id: Some(writer.id.into()),
            target_buffer: Some(buffer),
        };
        self.connection.tell(Method::RegisterTraceWriter, &request);
        Some(writer)
    }

    pub fn return_writer(&mut self, writer: ChunkWriter) {
        self.commit();
        let request = RegisterTraceWriterRequest {
            trace_writer_id: Some(writer.id.into()),
            target_buffer: None,
        };
        self.connection.tell(Method::UnregisterTraceWriter, &request);
        self.idle_writers.push_back(writer);
    }

    /// Writes packets that are framed as in a file.
    pub fn write(&mut self, writer: &mut ChunkWriter, buffer: u32, packets: &[u8]) {
        let mut scratch = std::mem::take(&mut self.scratch);
        chunks::cut(packets, writer, &mut scratch, |chunk| self.put(chunk, buffer));
        self.scratch = scratch;
    }

    fn put(&mut self, chunk: &[u8], buffer: u32) {
        let (page, data, enough) = match self.pages.as_ref().map(Pages::count) {
            Some(count) => {
                let Some(page) = self.put_in_page(chunk) else { return };
                (page, None, COMMIT_CHUNKS.min(count / 4))
            }
            None => {
                self.inline_bytes += chunk.len();
                (0, Some(chunk.to_vec()), COMMIT_CHUNKS)
            }
        };
        let (page, target_buffer) = (Some(page), Some(buffer));
        self.uncommitted.push(ChunksToMove { page, chunk: Some(0), target_buffer, data });
        if self.uncommitted.len() >= enough || self.inline_bytes >= COMMIT_BYTES {
            self.commit();
        }
    }

    /// Waits for a free page for as long as the daemon is connected.
    fn put_in_page(&mut self, chunk: &[u8]) -> Option<u32> {
        let mut nap = Duration::from_micros(20);
        loop {
            let page = self.pages.as_mut()?.put(chunk);
            if page.is_some() || !self.is_open() {
                return page;
            }
            self.commit();
            std::thread::sleep(nap);
            nap = (nap + nap / 2).min(Duration::from_millis(20));
        }
    }

    pub fn commit(&mut self) {
        if !self.uncommitted.is_empty() {
            self.send_commit(None);
        }
    }

    /// Commits, and tells the daemon that this completes its flush `request`.
    pub fn answer_flush(&mut self, request: u64) {
        self.send_commit(Some(request));
    }

    fn send_commit(&mut self, flush_request_id: Option<u64>) {
        let chunks_to_move = std::mem::take(&mut self.uncommitted);
        self.is_confirmed &= chunks_to_move.is_empty();
        self.inline_bytes = 0;
        let request = CommitDataRequest { chunks_to_move, flush_request_id };
        self.connection.tell(Method::CommitData, &request);
    }

    /// Waits until the daemon has copied everything that was written.
    pub fn confirm(&mut self) {
        self.commit();
        if !std::mem::replace(&mut self.is_confirmed, true) {
            self.connection.sync();
        }
    }
}
