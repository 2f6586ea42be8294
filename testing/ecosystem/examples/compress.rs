//! Compresses blocks on rayon's workers with a crate that knows nothing of solco, and samples the stacks.

use rayon::prelude::*;
use solco::{Session, trace_event};

/// Text that is neither random nor all the same.
fn block(seed: u64) -> Vec<u8> {
    let words = std::iter::successors(Some(seed + 1), |state| {
        Some(state.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1 | 1)
    });
    words.take(150_000).flat_map(|state| format!("{} ", (state >> 20) % 500).into_bytes()).collect()
}

fn main() -> Result<(), solco::Error> {
    let builder = Session::builder().file("compress.perfetto-trace");
    let session = builder.stacks(true).thread_states(true).start()?;
    {
        trace_event!("app", "compress all");
        let compress = |seed| miniz_oxide::deflate::compress_to_vec(&block(seed), 9).len();
        println!("{} bytes", (0..48).into_par_iter().map(compress).sum::<usize>());
    }
    println!("{}", session.finish()?);
    Ok(())
}
