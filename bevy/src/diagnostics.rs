//! bevy's diagnostics, as counters.

use bevy::diagnostic::{DiagnosticPath, DiagnosticsStore};
use bevy::platform::collections::HashMap;
use bevy::platform::time::Instant;
use bevy::prelude::*;
use solco::{Timestamp, Track, trace_counter, trace_enabled};

/// What is kept of a diagnostic that has been plotted.
pub(crate) struct Graph {
    name: String,
    /// A group for each part of its path but the last.
    track: Track,
    plotted_until: Instant,
}

/// Records the measurements that are new, each at its own time.
pub(crate) fn plot_diagnostics(
    store: Option<Res<DiagnosticsStore>>,
    mut graphs: Local<HashMap<DiagnosticPath, Graph>>,
    mut off_until: Local<Option<Instant>>,
) {
    let Some(store) = store.filter(|_| trace_enabled!("bevy.diagnostics")) else {
        graphs.clear();
        return *off_until = Some(Instant::now());
    };
    for diagnostic in store.iter().filter(|it| it.is_enabled) {
        let since = graphs.get(diagnostic.path()).map(|graph| graph.plotted_until).or(*off_until);
        for measurement in diagnostic.measurements().filter(|it| Some(it.time) > since) {
            let graph = graphs.entry(diagnostic.path().clone()).or_insert_with(|| {
                Graph::new(diagnostic.path(), &diagnostic.suffix, measurement.time)
            });
            graph.plotted_until = measurement.time;
            let at = Timestamp::from(measurement.time);
            trace_counter!("bevy.diagnostics", &graph.name, measurement.value; track = &graph.track, at = at);
        }
    }
}

impl Graph {
    fn new(path: &DiagnosticPath, suffix: &str, plotted_until: Instant) -> Self {
        let mut parts: Vec<_> = path.components().collect();
        let name = match (parts.pop().unwrap_or_default(), suffix.trim()) {
            (name, "") => name.to_owned(),
            (name, unit) => format!("{name} ({unit})"),
        };
        let inside = |parent: Track, part| Track::new(part).parent(&parent);
        Self {
            name,
            track: parts.into_iter().fold(Track::new("diagnostics"), inside),
            plotted_until,
        }
    }
}
