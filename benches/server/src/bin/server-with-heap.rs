//! The server, with an allocator that can be profiled.

#[global_allocator]
static HEAP: solco::Heap<std::alloc::System> = solco::Heap::new(std::alloc::System);

fn main() {
    solco_server_benchmark::serve();
}
