//! A rayon job: counts primes, block by block.

use rayon::prelude::*;
use tracing::field::Empty;

const BLOCK: u64 = 5_000;

/// What one block came to, and who did it.
pub struct Block {
    pub primes: usize,
    pub worker: String,
}

fn is_prime(number: &u64) -> bool {
    *number >= 2 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn count_block(index: u64) -> Block {
    let span = tracing::info_span!("block", index, primes = Empty).entered();
    let primes = (index * BLOCK..(index + 1) * BLOCK).filter(is_prime).count();
    span.record("primes", primes);
    Block { primes, worker: std::thread::current().name().unwrap().to_owned() }
}

#[tracing::instrument]
pub fn count_primes(blocks: u64) -> Vec<Block> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3);
    let pool = pool.thread_name(|index| format!("rayon {index}")).build().unwrap();
    pool.install(|| (0..blocks).into_par_iter().map(count_block).collect())
}
