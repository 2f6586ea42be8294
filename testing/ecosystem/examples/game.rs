//! Traces a bevy_ecs schedule, into game.perfetto-trace.

use tracing_subscriber::prelude::*;

fn main() -> Result<(), solco::Error> {
    let session = solco::Session::builder().file("game.perfetto-trace").start()?;
    tracing_subscriber::registry().with(solco::tracing::layer()).init();

    let mut game = solco_ecosystem::game::Game::load();
    for number in 0..10 {
        solco::trace_frame!("game", "frame", number);
        game.frame();
    }
    println!("game.perfetto-trace: {}", session.finish()?);
    Ok(())
}
