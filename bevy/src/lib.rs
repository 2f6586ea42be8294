//! [Perfetto](https://perfetto.dev) traces of a bevy app: its systems on their threads, its frames, its
//! work on the GPU, and its diagnostics.
//!
//! ```no_run
//! use bevy::{log::LogPlugin, prelude::*};
//!
//! App::new()
//!     .add_plugins(DefaultPlugins.set(LogPlugin { custom_layer: solco_bevy::layer, ..default() }))
//!     .add_plugins(solco_bevy::SolcoPlugin)
//!     .run();
//! ```
//!
//! Run the app with `SOLCO_TRACE=game.perfetto-trace`, and open that file at <https://ui.perfetto.dev>.

mod diagnostics;
mod gpu;

use bevy::app::MainScheduleOrder;
use bevy::ecs::schedule::{ScheduleLabel, SingleThreadedExecutor};
use bevy::log::BoxedLayer;
use bevy::prelude::*;
/// The version of solco that the plugin records with.
pub use solco;
use solco::{ErrorKind, Session, trace_frame};

#[cfg(doctest)]
#[doc = include_str!("../../docs/bevy.md")]
mod manual {}

/// Records frames, GPU work and diagnostics. Add it after `DefaultPlugins`.
///
/// It starts the session that the `SOLCO_*` variables ask for, as [`Session::from_env`] does, and
/// keeps it in [`SolcoSession`]. If the app has started a session already, it records into that one.
///
/// ```
/// bevy::app::App::new().add_plugins(solco_bevy::SolcoPlugin).update();
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SolcoPlugin;

/// The app's session, which finishes when the app is dropped. To use settings of your own, insert
/// it before you add [`SolcoPlugin`].
///
/// ```
/// use bevy::prelude::*;
/// use solco_bevy::SolcoSession;
///
/// fn report_bug(session: Res<SolcoSession>) {
///     session.trigger("the player reported a bug");
/// }
/// ```
#[derive(Debug, Deref, Resource)]
pub struct SolcoSession(pub Session);

/// The `custom_layer` for `LogPlugin`. It records systems, schedules and log messages.
///
/// ```
/// let log = bevy::log::LogPlugin { custom_layer: solco_bevy::layer, ..Default::default() };
/// ```
pub fn layer(app: &mut App) -> Option<BoxedLayer> {
    app.insert_resource(HasLayer);
    Some(Box::new(solco::tracing::layer()))
}

#[derive(Resource)]
struct HasLayer;

/// Runs before `First`, so that all of a frame's systems come after its mark.
#[derive(Clone, Debug, PartialEq, Eq, Hash, ScheduleLabel)]
struct FrameMark;

impl Plugin for SolcoPlugin {
    fn build(&self, app: &mut App) {
        if !app.world().contains_resource::<SolcoSession>() {
            match Session::from_env() {
                Ok(session) => drop(app.insert_resource(SolcoSession(session))),
                Err(error) if error.kind() == ErrorKind::AlreadyRunning => {}
                Err(error) => error!("solco is not recording: {error}"),
            }
        }
        let mut schedule = Schedule::new(FrameMark);
        schedule.set_executor(SingleThreadedExecutor::new()).add_systems(mark_frame);
        app.add_schedule(schedule).add_systems(Last, diagnostics::plot_diagnostics);
        if let Some(mut order) = app.world_mut().get_resource_mut::<MainScheduleOrder>() {
            order.labels.insert(0, FrameMark.intern());
        }
    }

    fn finish(&self, app: &mut App) {
        gpu::add_to(app);
        if solco::trace_enabled!("bevy") && !app.world().contains_resource::<HasLayer>() {
            warn!(
                "the trace will lack systems: set `custom_layer: solco_bevy::layer` in `LogPlugin`"
            );
        }
    }
}

fn mark_frame(mut number: Local<u64>) {
    trace_frame!("bevy", "frame", number = *number);
    *number += 1;
}
