//! Loads the server flat out on loopback, under each tracer in turn. docs/performance.md explains the method.
//!
//! `cd benches/server && cargo build --release && target/release/measure`

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use solco_server_benchmark::TRACERS;
use solco_server_benchmark::measure::median;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const ROUNDS: usize = 9;
const CONNECTIONS: usize = 16;
/// The first is not counted. It also lets a tracer finish its start-up.
const TIMES: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(1500)];

/// Returns the microseconds of each request.
async fn load(port: u16, time: Duration) -> Vec<f64> {
    let item = |index| serde_json::json!({"name": format!("article {index}"), "count": index, "cents": 199});
    let body =
        serde_json::json!({"customer": "Ada", "items": (0..10).map(item).collect::<Vec<_>>()})
            .to_string();
    let head = "POST /orders HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json";
    let (request, end) =
        (format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()), Instant::now() + time);
    let client = async move |request: String| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let (mut micros, mut answer) = (Vec::new(), Vec::with_capacity(4096));
        while let start = Instant::now()
            && start < end
        {
            stream.write_all(request.as_bytes()).await.unwrap();
            answer.clear();
            while !answer.ends_with(br#""total":8955}"#) {
                assert_ne!(stream.read_buf(&mut answer).await.unwrap(), 0);
            }
            micros.push(start.elapsed().as_secs_f64() * 1e6);
        }
        micros
    };
    let clients = (0..CONNECTIONS).map(|_| client(request.clone()));
    futures_util::future::join_all(clients).await.concat()
}

/// Requests a second, their p99, the server's CPU time for each, and the bytes of its trace for each.
fn round(tracer: &str) -> [f64; 4] {
    let (folder, program) = (
        tempfile::tempdir().unwrap(),
        if tracer == "everything" { "server-with-heap" } else { "server" },
    );
    let mut command = Command::new(std::env::current_exe().unwrap().with_file_name(program));
    command
        .arg(tracer)
        .arg(folder.path().join("trace"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut number = || lines.next().unwrap().unwrap().parse::<f64>().unwrap();
    let (port, runtime) = (
        number() as u16,
        tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap(),
    );
    let early = runtime.block_on(load(port, TIMES[0])).len();
    writeln!(server.stdin.as_ref().unwrap()).unwrap();
    let cpu_before = number();
    let mut micros = runtime.block_on(load(port, TIMES[1]));
    drop(server.stdin.take());
    let cpu = number() - cpu_before;
    assert!(server.wait().unwrap().success());
    let bytes: u64 =
        folder.path().read_dir().unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum();
    let count = micros.len();
    let p99 = *micros.select_nth_unstable_by(count * 99 / 100, f64::total_cmp).1;
    [
        count as f64 / TIMES[1].as_secs_f64(),
        p99,
        cpu * 1e6 / count as f64,
        bytes as f64 / (early + count) as f64,
    ]
}

fn main() {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| TRACERS.map(|(tracer, _)| round(tracer))).collect();
    println!(
        "| | requests a second | p99, µs | CPU µs for each | % of it beyond the empty layer | bytes for each |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (at, (_, title)) in TRACERS.iter().enumerate() {
        let [rate, p99, cpu, bytes] =
            std::array::from_fn(|figure| median(rounds.iter().map(|it| it[at][figure]).collect()));
        let share = median(rounds.iter().map(|it| 100.0 * (1.0 - it[1][2] / it[at][2])).collect());
        println!("| {title} | {rate:.0} | {p99:.0} | {cpu:.1} | {share:.1} | {bytes:.0} |");
    }
    println!("\nThe goals are 2% for solco's layer and 5% with everything.");
}
