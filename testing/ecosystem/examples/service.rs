//! Traces an axum service under load, into service.perfetto-trace.

use tracing_subscriber::prelude::*;

fn main() -> Result<(), solco::Error> {
    let builder = solco::Session::builder().file("service.perfetto-trace");
    // The clients, in this process too, log a good deal.
    let session = builder.categories("-ureq*").process_counters(true).start()?;
    tracing_subscriber::registry().with(solco::tracing::layer()).init();

    solco_ecosystem::service::serve_a_load(10);
    println!("service.perfetto-trace: {}", session.finish()?);
    Ok(())
}
