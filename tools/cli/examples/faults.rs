//! Requests with planted faults: `faults NAME`. The line of each fault has its name in a comment.
//!
//! Each run serves a few requests. The faults whose names start with `hang` print a line and never end.

use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use solco::{Parent, trace_event, trace_task};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

#[global_allocator]
static HEAP: solco::Heap<std::alloc::System> = solco::Heap::new(std::alloc::System);

static TABLE: solco::sync::Mutex<u64> = solco::sync::Mutex::new(0);
static INDEX: solco::sync::Mutex<u64> = solco::sync::Mutex::new(0);
static PLAIN: std::sync::Mutex<u64> = std::sync::Mutex::new(0);

const REQUESTS: usize = 4;
/// Some tens of milliseconds of work.
const ROUNDS: u64 = if cfg!(debug_assertions) { 3_000_000 } else { 40_000_000 };

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[inline(never)]
fn checksum(rounds: u64) -> u64 {
    (0..rounds).fold(1, |sum: u64, it| black_box(sum.wrapping_mul(31) ^ it)) // hot, starved, untraced, rayon, offloaded
}

#[inline(never)]
fn render_rows() -> usize {
    (0..ROUNDS / 50).map(|_| black_box(vec![7_u8; 3000]).len()).sum() // storm
}

#[inline(never)]
fn remember(sessions: &mut Vec<Vec<u8>>) {
    sessions.push(vec![1; 4 << 20]); // leak
}

/// A server that takes its time over each byte.
fn slow_peer() -> std::net::SocketAddr {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.read_exact(&mut [0]).unwrap();
            std::thread::sleep(millis(40));
            stream.write_all(b"!").unwrap();
        }
    });
    address
}

fn hold_for_a_while<G>(take: impl FnOnce() -> G + Send + 'static) {
    let (tell, told) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let _guard = take();
        tell.send(()).unwrap();
        std::thread::sleep(millis(50));
    });
    told.recv().unwrap();
}

async fn on_threads(fault: &str) {
    match fault {
        "hot" => _ = checksum(ROUNDS),
        "storm" => _ = render_rows(),
        "naps" => {
            for _ in 0..60 {
                std::thread::sleep(millis(3)); // naps
                std::thread::sleep(millis(1));
            }
        }
        "blocking" => {
            let mut stream = std::net::TcpStream::connect(slow_peer()).unwrap();
            stream.write_all(b"?").unwrap();
            stream.read_exact(&mut [0]).unwrap(); // blocking
        }
        "std-lock" => {
            hold_for_a_while(|| PLAIN.lock().unwrap());
            *PLAIN.lock().unwrap() += 1; // std-lock
        }
        "lock" => {
            hold_for_a_while(|| TABLE.lock()); // lock
            *TABLE.lock() += 1;
        }
        "rayon" => {
            let parent = Parent::current();
            (0..8).into_par_iter().for_each(|_| {
                trace_event!("app", "chunk"; parent = parent);
                checksum(ROUNDS / 4);
            });
        }
        "offloaded" => {
            let parent = Parent::current();
            let work = move || {
                trace_event!("app", "compress"; parent = parent);
                checksum(ROUNDS)
            };
            tokio::task::spawn_blocking(work).await.unwrap();
        }
        _ => in_awaits(fault).await,
    }
}

async fn in_awaits(fault: &str) {
    sleep(millis(1)).await;
    match fault {
        "timer" => sleep(millis(40)).await, // timer
        "channel" => {
            let (jobs, mut queue) = mpsc::channel(1);
            tokio::spawn(async move {
                while queue.recv().await.is_some() {
                    sleep(millis(5)).await;
                }
            });
            for job in 0..10 {
                jobs.send(job).await.unwrap(); // channel
            }
        }
        "async-lock" => {
            let cache = Arc::new(tokio::sync::Mutex::new(0));
            let guard = Arc::clone(&cache).lock_owned().await;
            tokio::spawn(async move {
                sleep(millis(40)).await;
                drop(guard);
            });
            *cache.lock().await += 1; // async-lock
        }
        "peer" => {
            let mut stream = tokio::net::TcpStream::connect(slow_peer()).await.unwrap();
            stream.write_all(b"?").await.unwrap();
            stream.read_u8().await.unwrap(); // peer
        }
        "child" => {
            let lookup = async {
                sleep(millis(40)).await; // child
            };
            tokio::spawn(trace_task!("app", "lookup").wrap(lookup)).await.unwrap();
        }
        "hang-reply" => {
            let (_kept, reply) = oneshot::channel::<()>();
            println!("hanging");
            _ = reply.await; // hang-reply
        }
        "hang-poll" => {
            let (_kept, reply) = std::sync::mpsc::channel::<()>();
            println!("hanging");
            _ = reply.recv(); // hang-poll
        }
        "hang-locks" => {
            let _table = TABLE.lock();
            hold_and_ask();
            println!("hanging");
            *INDEX.lock() += 1; // hang-locks
        }
        "starved" | "untraced" | "leak" => sleep(millis(4)).await,
        _ => panic!("there is no fault {fault:?}"),
    }
}

fn hold_and_ask() {
    std::thread::spawn(|| drop((INDEX.lock(), TABLE.lock()))); // hang-locks
    while !INDEX.is_locked() {
        std::thread::yield_now();
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let fault: &str = std::env::args().nth(1).ok_or("name a fault")?.leak();
    let _session = solco::Session::from_env()?;
    let runtime = solco::build_tokio(
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all(),
    )?;
    let mut sessions = Vec::new();
    for id in 0..REQUESTS {
        let request = runtime.spawn(trace_task!("app", "request", id).wrap(on_threads(fault)));
        let report = async {
            sleep(millis(1)).await;
            checksum(ROUNDS)
        };
        match fault {
            "starved" => drop(runtime.spawn(trace_task!("app", "report").wrap(report))),
            "untraced" => drop(runtime.spawn(report)), // spawn
            "leak" => remember(&mut sessions),
            _ => {}
        }
        runtime.block_on(request)?;
    }
    std::mem::forget(sessions);
    Ok(())
}
