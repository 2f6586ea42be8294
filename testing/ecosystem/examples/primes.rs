//! Traces a rayon job, into primes.perfetto-trace.

use tracing_subscriber::prelude::*;

fn main() -> Result<(), solco::Error> {
    let builder = solco::Session::builder().file("primes.perfetto-trace");
    let session = builder.process_counters(true).metadata("blocks", 60).start()?;
    tracing_subscriber::registry().with(solco::tracing::layer()).init();

    solco_ecosystem::primes::count_primes(60);
    println!("primes.perfetto-trace: {}", session.finish()?);
    Ok(())
}
