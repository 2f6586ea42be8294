fn spawn(_: impl Future + Send + 'static) {}

fn main() {
    spawn(async {
        solco::trace_event!("net", "wait");
        std::future::ready(()).await;
    });
}
