//! The socket through which the `solco` command attaches to a running process.
//!
//! The client sends one request, and gets frames back. The process never opens a path that a client
//! names, and never waits for one on any thread but that client's own.

mod address;
pub mod client;
mod protocol;
mod server;
mod visit;

pub(super) use server::Server;
