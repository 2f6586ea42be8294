//! A tiny_http server and its client, on loopback. Each run is a process of its own.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use solco::prelude::*;

const REQUESTS: u64 = 1000;
/// The work of a usual request. Each 25th is a report, which takes so many times as much.
const ROUNDS: u64 = 20_000;
const REPORT: u64 = 10;

pub struct Fault {
    pub title: &'static str,
    pub moves: Option<&'static str>,
    /// The extra work of a request, from its number and its usual work.
    extra: fn(u64, u64) -> u64,
}

pub const FAULTS: [Fault; 4] = [
    Fault { title: "the same server", moves: None, extra: |_, _| 0 },
    Fault { title: "all requests do 20% more", moves: Some("median"), extra: |_, work| work / 5 },
    Fault {
        title: "reports do 20% more",
        moves: Some("p99"),
        extra: |_, work| if work > ROUNDS { work / 5 } else { 0 },
    },
    Fault {
        title: "each 40th request adds 20% in all",
        moves: Some("total"),
        extra: |number, _| if number % 40 == 1 { 8 * ROUNDS * (24 + REPORT) / 25 } else { 0 },
    },
];

pub fn run(trace: PathBuf, fault: usize) -> PathBuf {
    let mut child = Command::new(std::env::current_exe().unwrap());
    assert!(child.arg("--serve").arg(&trace).arg(fault.to_string()).status().unwrap().success());
    trace
}

pub fn serve(trace: &Path, fault: usize) {
    let session = Session::builder().file(trace).start().unwrap();
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(server.server_addr().to_ip().unwrap()).unwrap();
    std::thread::spawn(move || {
        for number in 0..REQUESTS {
            client
                .write_all(format!("GET /{number} HTTP/1.1\r\nHost: here\r\n\r\n").as_bytes())
                .unwrap();
            assert_ne!(client.read(&mut [0; 1024]).unwrap(), 0);
        }
    });
    for request in server.incoming_requests().take(REQUESTS as usize) {
        let scope = trace_scope!("bench", "request");
        let number: u64 = request.url()[1..].parse().unwrap();
        let work = ROUNDS * if number % 25 == 7 { REPORT } else { 1 };
        let rounds = work + (FAULTS[fault].extra)(number, work);
        let hash = (0..rounds).fold(number, |hash, it| (hash ^ it).wrapping_mul(0x100_0000_01b3));
        let response = tiny_http::Response::from_string(black_box(hash).to_string());
        drop(scope);
        request.respond(response).unwrap();
    }
    session.finish().unwrap();
}
