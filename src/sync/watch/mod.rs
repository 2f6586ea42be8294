//! Keeps track of who holds each lock, and who waits for it.
//!
//! Taking a free lock only notes the holder, with plain stores. A waiter joins its lock's queue, whether or
//! not a session runs, so that `solco stuck` can ask at any time.

mod cycles;
mod events;
mod holder;
mod line_cell;
mod of_tasks;
mod of_threads;
mod party;
mod picture;
mod queues;
mod readers;
mod threads;
mod wait_graph;
mod wakeups;

pub(super) use of_tasks::{AsyncWatch, Holding};
pub(super) use of_threads::LockWatch;
pub(crate) use picture::WaitedLocks;
