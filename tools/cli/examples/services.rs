//! Three services, of which the last has a slow query: `shop` calls `prices`, which calls `db`.
//!
//! Without arguments it starts each as a process of its own, and sends the shop some requests. `services NAME [ADDRESS]`
//! runs one, which calls the service at that address. It prints its own, and serves until its input ends.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::Request;
use axum::routing::get;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use solco::{TraceContext, trace_event, trace_task};
use tower::{Layer, ServiceExt};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone)]
struct Next {
    address: String,
    client: solco::tower::Client<Client<HttpConnector, Body>>,
}

impl Next {
    async fn ask(self, item: u32) {
        let request =
            Request::get(format!("http://{}/items/{item}", self.address)).body(Body::empty());
        self.client.oneshot(request.unwrap()).await.unwrap();
    }
}

async fn shop(State(prices): State<Next>, Path(item): Path<u32>) -> String {
    let picture =
        trace_task!("shop", "load picture").wrap(tokio::time::sleep(Duration::from_millis(10)));
    tokio::join!(picture, prices.ask(item));
    format!("{:032x}", TraceContext::current().trace_id())
}

async fn prices(State(db): State<Next>, Path(item): Path<u32>) {
    db.ask(item).await;
    trace_task!("prices", "add tax").wrap(tokio::time::sleep(Duration::from_millis(2))).await;
}

async fn db(Path(item): Path<u32>) {
    let parent = TraceContext::current();
    let query = move || {
        trace_event!("db", "query", item; parent = parent);
        if item == 3 { scan_table() } else { std::thread::sleep(Duration::from_millis(1)) }
    };
    tokio::task::spawn_blocking(query).await.unwrap();
}

#[inline(never)]
fn scan_table() {
    std::thread::sleep(Duration::from_millis(80)); // The slow query.
    // Or the optimiser would leave this function with a jump.
    std::hint::black_box(());
}

fn serve(name: &str, address: String) -> Result<()> {
    let _session = solco::Session::from_env()?;
    let runtime = solco::build_tokio(
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all(),
    )?;
    let client = solco::tower::client().layer(Client::builder(TokioExecutor::new()).build_http());
    let handler = match name {
        "shop" => get(shop),
        "prices" => get(prices),
        "db" => get(db),
        _ => return Err("the services are shop, prices and db".into()),
    };
    let app = axum::Router::new().route("/items/{item}", handler).layer(solco::tower::server());
    let host = std::env::var("HOST").unwrap_or("127.0.0.1".to_owned());
    let listener = runtime.block_on(tokio::net::TcpListener::bind((host, 0)))?;
    println!("{}", listener.local_addr()?);
    runtime.spawn(axum::serve(listener, app.with_state(Next { address, client })).into_future());
    Ok(std::io::stdin().read_to_end(&mut Vec::new()).map(drop)?)
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    if let Some(name) = arguments.next() {
        return serve(&name, arguments.next().unwrap_or_default());
    }
    let (mut address, mut services) = (String::new(), Vec::new());
    for name in ["db", "prices", "shop"] {
        let mut command = Command::new(std::env::current_exe()?);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut command, name);
        let mut service =
            command.args([name, &address]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        address = service
            .stdout
            .take()
            .and_then(|out| BufReader::new(out).lines().next())
            .ok_or("it has failed")??;
        services.push(service);
    }
    for item in 0..8 {
        let (mut stream, mut answer) = (std::net::TcpStream::connect(&address)?, String::new());
        write!(stream, "GET /items/{item} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer)?;
        println!("item {item} has the trace id {}", answer.lines().last().unwrap_or_default());
    }
    services.iter_mut().try_for_each(|service| service.wait().map(drop))?;
    Ok(())
}
