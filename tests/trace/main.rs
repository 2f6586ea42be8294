//! Records in this process, and asserts on the decoded trace. `viewer` asks the real trace processor.
#![cfg(all(feature = "record", any(target_os = "linux", windows)))]

#[cfg(feature = "attributes")]
mod attribute;
mod clashes;
mod contexts;
mod cuts;
mod errors;
mod events;
mod faults;
mod flight;
mod full_rings;
mod given_times;
mod live_state;
#[cfg(feature = "locks")]
mod locks;
mod long_files;
mod outputs;
#[cfg(feature = "read")]
mod own_traces;
mod own_values;
mod parents;
mod pipes;
#[cfg(feature = "read")]
mod reading;
mod renames;
mod sessions;
mod snapshots;
mod spans;
mod tasks;
mod threads;
mod tracks;
mod triggers;
mod viewer;
mod waits;
mod wake_delays;
mod workers;

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex};

use solco::{Report, Session, SessionBuilder};
use solco_test_support::{Decoded, Turn, assert_between, boot_nanos};

/// Records `work`, which must lose nothing, and loads the trace.
fn record(work: impl FnOnce()) -> Decoded {
    let (trace, report) = record_with(Session::builder(), |_| work());
    assert!(report.is_clean(), "{report}");
    trace
}

fn record_with(builder: SessionBuilder, work: impl FnOnce(&Session)) -> (Decoded, Report) {
    let turn = Turn::take();
    let session = builder.file(turn.path("trace")).start().unwrap();
    work(&session);
    load(&turn, session)
}

/// Finishes a session that writes the file `trace`, and checks that the viewer knows of any loss.
fn load(turn: &Turn, session: Session) -> (Decoded, Report) {
    let report = session.finish().unwrap();
    let trace = Decoded::load_lossy(turn.path("trace"));
    assert_eq!(trace.reported_loss, report.events_lost);
    assert_eq!(report.bytes_written, turn.path("trace").metadata().unwrap().len());
    (trace, report)
}

type Window = (i64, i64);

/// Runs `work` between two readings of the boot clock.
fn timed<T>(work: impl FnOnce() -> T) -> (T, Window) {
    let (before, result) = (boot_nanos(), work());
    (result, (before, boot_nanos()))
}

/// Asserts that the slices named `name`, in order of their argument `id`, begin and end in these
/// windows.
#[track_caller]
fn assert_times(trace: &Decoded, name: &str, expected: &[(Window, Window)]) {
    let mut slices = trace.named(name);
    slices.sort_by_key(|it| it.argument("id").map(|_| it.number("id")));
    assert_eq!(slices.len(), expected.len());
    for (slice, (begin, end)) in slices.into_iter().zip(expected) {
        assert_between(slice.start, *begin);
        assert_between(slice.start + slice.duration(), *end);
    }
}

/// Holds the drain inside its `write` while it is shut.
#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    is_shut: bool,
    is_holding: bool,
}

impl Gate {
    /// A writer to the file `trace` that passes through this gate.
    fn writer(&self, turn: &Turn) -> impl Write + Send + use<> {
        GatedFile(self.clone(), std::fs::File::create(turn.path("trace")).unwrap())
    }

    /// Returns once the drain is stuck. It records one instant to give it something to write.
    fn shut(&self) {
        self.0.0.lock().unwrap().is_shut = true;
        solco::trace_instant!("test", "knock");
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |state| !state.is_holding));
    }

    fn open(&self) {
        *self.0.0.lock().unwrap() = GateState::default();
        self.0.1.notify_all();
    }
}

struct GatedFile(Gate, std::fs::File);

impl Write for GatedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (state, changed) = &*self.0.0;
        let mut state = state.lock().unwrap();
        state.is_holding = state.is_shut;
        changed.notify_all();
        drop(changed.wait_while(state, |state| state.is_shut));
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
