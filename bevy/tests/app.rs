//! Apps without a renderer.

use std::time::Duration;

use bevy::diagnostic::{Diagnostic, DiagnosticPath, Diagnostics, FrameCount, RegisterDiagnostic};
use bevy::prelude::*;
use solco::{Session, Triggers};
use solco_bevy::{SolcoPlugin, SolcoSession};
use solco_test_support::{Decoded, Turn};

const ENEMIES: DiagnosticPath = DiagnosticPath::const_new("game/enemies");

#[test]
fn each_measurement_is_plotted_once_in_a_session_that_the_app_started() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, SolcoPlugin))
        .register_diagnostic(Diagnostic::new(ENEMIES).with_suffix(" orcs"));
    app.add_systems(Update, |mut diagnostics: Diagnostics, frame: Res<FrameCount>| {
        if frame.0.is_multiple_of(2) {
            diagnostics.add_measurement(&ENEMIES, || frame.0.into());
        }
    });
    (0..3).for_each(|_| app.update());
    session.set_categories("bevy").unwrap();
    (0..2).for_each(|_| app.update());
    session.set_categories("*").unwrap();
    (0..3).for_each(|_| app.update());
    session.finish().unwrap();

    let trace = Decoded::load(turn.path("trace"));
    let samples = trace.counter("enemies (orcs)");
    assert_eq!(samples.iter().map(|it| it.value).collect::<Vec<_>>(), [0.0, 2.0, 6.0]);
    assert!(
        samples[0].track.path().ends_with("diagnostics/game/enemies (orcs)"),
        "{}",
        samples[0].track.path()
    );
    assert!(trace.named("frame").iter().map(|it| it.number("number")).eq(0..8));
}

#[test]
fn a_slow_frame_fires_a_trigger() {
    let turn = Turn::take();
    let triggers =
        Triggers::new(turn.path("hitch.trace")).on_slow("frame", Duration::from_millis(900));
    let session = Session::builder().in_memory(8 << 20).triggers(triggers).start().unwrap();
    let mut app = App::new();
    app.insert_resource(SolcoSession(session)).add_plugins((MinimalPlugins, SolcoPlugin));
    app.add_systems(Update, |frame: Res<FrameCount>| {
        std::thread::sleep(Duration::from_secs((frame.0 == 3).into()))
    });
    (0..5).for_each(|_| app.update());
    drop(app);

    let trace = Decoded::load_excerpt(turn.path("hitch.0001.trace"));
    let slowest = trace
        .named("frame")
        .into_iter()
        .filter(|it| it.is_finished())
        .max_by_key(|it| it.duration());
    assert_eq!(slowest.unwrap().number("number"), 3);
}
