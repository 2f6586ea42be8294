//! The server, with the system's allocator.

fn main() {
    solco_server_benchmark::serve();
}
