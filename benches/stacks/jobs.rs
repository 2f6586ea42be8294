//! The programs that are sampled.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

fn numbers(seed: u64, count: usize) -> Vec<u64> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed), next).take(count).collect()
}

/// A few milliseconds of sorting, allocating and formatting.
#[inline(never)]
pub fn piece(seed: u64) -> usize {
    let mut values = numbers(seed, 20_000);
    values.sort();
    let texts: BTreeMap<_, _> = values.iter().step_by(8).map(|it| (it.to_string(), it)).collect();
    black_box(texts).len()
}

fn repeat_for(seconds: u64, mut work: impl FnMut()) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) {
        work();
    }
}

pub fn rayon(seconds: u64) {
    repeat_for(seconds, || {
        black_box((0..64).into_par_iter().map(piece).sum::<usize>());
        numbers(1, 1 << 20).par_sort();
    });
}

/// A server on the loopback address, and its clients.
pub fn tokio(seconds: u64) {
    let serve = async |mut socket: TcpStream| {
        while let Ok(seed) = socket.read_u64().await {
            socket.write_u64(numbers(seed, 2000).into_iter().max().unwrap()).await.unwrap();
        }
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        for _ in 0..16 {
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            tokio::spawn(serve(listener.accept().await.unwrap().0));
            tokio::spawn(async move {
                while client.write_u64(7).await.is_ok() && client.read_u64().await.is_ok() {}
            });
        }
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    });
}

#[inline(never)]
fn three_parts() {
    black_box((0..3).map(|_| piece(1)).sum::<usize>());
}

#[inline(never)]
fn one_part() {
    black_box(piece(1));
}

pub fn shares(seconds: u64) {
    repeat_for(seconds, || {
        three_parts();
        one_part();
    });
}
