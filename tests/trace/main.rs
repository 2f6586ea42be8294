//! Records in this process, and asserts on what Perfetto's trace processor makes of it.
#![cfg(all(feature = "record", target_os = "linux"))]

#[cfg(feature = "attributes")]
mod attribute;
mod errors;
mod events;
mod faults;
mod flight;
mod full_rings;
mod long_files;
mod sessions;
mod spans;
mod tasks;
mod threads;
mod tracks;
mod triggers;

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex};

use solco::{Report, Session, SessionBuilder};
use solco_test_support::{Trace, Turn, assert_between, boot_nanos};

/// Records `work`, which must lose nothing, and loads the trace.
fn record(work: impl FnOnce()) -> Trace {
    let (trace, report) = record_with(Session::builder(), |_| work());
    assert!(report.is_clean(), "{report}");
    trace
}

fn record_with(builder: SessionBuilder, work: impl FnOnce(&Session)) -> (Trace, Report) {
    let turn = Turn::take();
    let session = builder.file(turn.path("trace")).start().unwrap();
    work(&session);
    load(&turn, session)
}

/// Finishes a session that writes the file `trace`, and checks that the viewer knows of any loss.
fn load(turn: &Turn, session: Session) -> (Trace, Report) {
    let report = session.finish().unwrap();
    let mut trace = Trace::load_lossy(turn.path("trace"));
    assert_eq!(trace.reported_loss(), report.events_lost);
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
fn assert_times(trace: &mut Trace, name: &str, expected: &[(Window, Window)]) {
    let rows: Vec<(i64, i64)> = trace.rows(&format!(
        "select ts, dur from slice where name = '{name}' order by extract_arg(arg_set_id, 'debug.id'), ts"
    ));
    assert_eq!(rows.len(), expected.len());
    for ((start, duration), (begin, end)) in rows.into_iter().zip(expected) {
        assert!(duration >= 0, "a slice named {name} is unfinished");
        assert_between(start, *begin);
        assert_between(start + duration, *end);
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

/// Every arrow, as `from -> to`, sorted.
fn arrows(trace: &mut Trace) -> Vec<String> {
    trace.rows(
        "select a.name || ' -> ' || b.name as arrow from flow
         join slice a on a.id = slice_out join slice b on b.id = slice_in order by arrow",
    )
}
