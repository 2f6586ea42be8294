//! Work that is mostly allocation. A round takes a few milliseconds, and frees all that it allocates.

use std::collections::BTreeMap;
use std::hint::black_box;

pub struct Workload {
    pub name: &'static str,
    pub run: fn(u64),
}

pub const WORKLOADS: [Workload; 3] = [
    Workload { name: "an index of strings", run: index },
    Workload { name: "trees of boxes", run: trees },
    Workload { name: "untouched blocks to 16 KiB", run: blocks },
];

fn scramble(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
}

fn index(rounds: u64) {
    for _ in 0..rounds {
        let mut index = BTreeMap::<u64, Vec<String>>::new();
        for number in (0..50_000).map(scramble) {
            index.entry(number % 512).or_default().push("word ".repeat(1 + number as usize % 13));
        }
        black_box(index.clone());
    }
}

fn trees(rounds: u64) {
    struct Tree(#[allow(dead_code)] Option<Box<[Tree; 2]>>);
    fn grow(depth: u32) -> Tree {
        Tree(depth.checked_sub(1).map(|below| Box::new([grow(below), grow(below)])))
    }
    (0..8 * rounds).for_each(|_| drop(black_box(grow(15))));
}

fn blocks(rounds: u64) {
    let mut live = vec![Vec::<u8>::new(); 1024];
    for number in (0..100_000 * rounds).map(scramble) {
        live[number as usize % 1024] = black_box(Vec::with_capacity(1 + (number >> 10) as usize));
    }
}
