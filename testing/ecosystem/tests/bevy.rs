//! A bevy_ecs schedule with its `trace` feature.

mod common;

use common::*;
use solco::Session;
use solco_ecosystem::game::Game;

#[test]
#[ignore = "needs the trace processor"]
fn systems_appear_by_name_on_the_threads_that_ran_them() {
    let turn = turn();
    // Before the session, as when a running game is asked for a trace.
    let (mut game, mut runs) = (Game::load(), Vec::new());
    let (mut trace, report) = record_in(&turn, Session::builder(), || {
        runs.extend((0..30).flat_map(|_| game.frame()));
    });
    assert!(report.is_clean(), "{report}");
    for system in ["steer", "advance", "heal"] {
        let threads: Vec<String> = trace.rows(&format!(
            "select thread from {THREAD_SLICES} where name = '{system}'
             order by ts"
        ));
        let expected = runs.iter().filter(|run| run.0 == system).map(|run| run.1.clone());
        assert_eq!(threads, expected.collect::<Vec<_>>());
        assert_eq!(threads.len(), 30);
    }
    assert_eq!(trace.count("slice where name = 'schedule: DefaultSchedule'"), 30);
    assert_eq!(trace.count(&format!("slice where {IS_BAR}")), 0);
}
