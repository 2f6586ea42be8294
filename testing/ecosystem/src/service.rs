//! An axum service with tower-http's trace layer, and a bounded load for it on loopback.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tokio::net::TcpListener;
use tower_http::trace::TraceLayer;

pub const CLIENTS: u64 = 4;

/// One request, as its client saw it.
pub struct Exchange {
    pub path: String,
    pub sent: Instant,
    pub answered: Instant,
    /// How long the handler was asked to wait.
    pub delay: Duration,
}

fn delay_of(order: u64) -> Duration {
    Duration::from_millis(4 + order * 7 % 23)
}

#[tracing::instrument]
async fn query(table: &str, delay: Duration) {
    tokio::time::sleep(delay).await;
}

#[tracing::instrument(skip_all, fields(bytes))]
fn render(order: u64) -> String {
    let page: String = (0..200).map(|line| format!("order {order}, line {line}\n")).collect();
    tracing::Span::current().record("bytes", page.len());
    page
}

async fn show_order(Path(order): Path<u64>) -> String {
    query("orders", delay_of(order) / 4).await;
    query("lines", delay_of(order) * 3 / 4).await;
    render(order)
}

fn fetch(agent: &ureq::Agent, address: SocketAddr, order: u64) -> Exchange {
    let (path, sent) = (format!("/orders/{order}"), Instant::now());
    let mut response = agent.get(format!("http://{address}{path}")).call().unwrap();
    let page = response.body_mut().read_to_string().unwrap();
    assert!(page.starts_with(&format!("order {order},")));
    Exchange { path, sent, answered: Instant::now(), delay: delay_of(order) }
}

/// Serves `requests_each` requests from each of the clients, and stops.
pub fn serve_a_load(requests_each: u64) -> Vec<Exchange> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let routes = Router::new().route("/orders/{order}", get(show_order));
    runtime.spawn(axum::serve(listener, routes.layer(TraceLayer::new_for_http())).into_future());

    let client = |number: u64| {
        let settings = ureq::Agent::config_builder().proxy(None);
        let agent = settings.timeout_global(Some(Duration::from_secs(60))).build().into();
        let orders = number * requests_each..(number + 1) * requests_each;
        orders.map(|order| fetch(&agent, address, order)).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|it| scope.spawn(move || client(it))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}
