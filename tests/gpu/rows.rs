//! Reads GPU stages out of a trace.

use solco::{Report, Session};
use solco_test_support::{Trace, Turn};

/// A session, with its turn.
pub struct Recording {
    session: Session,
    turn: Turn,
}

impl Recording {
    pub fn start() -> Self {
        Self::start_in(Turn::take())
    }

    pub fn start_in(turn: Turn) -> Self {
        Self { session: Session::builder().file(turn.path("trace")).start().unwrap(), turn }
    }

    /// Also checks that the trace shows the loss that the report counts, and no other problem.
    pub fn finish(self) -> (Report, Trace) {
        let report = self.session.finish().unwrap();
        let mut trace = Trace::load_lossy(self.turn.path("trace"));
        assert_eq!(trace.reported_loss(), report.events_lost);
        (report, trace)
    }
}

#[derive(Debug)]
pub struct Stage {
    pub name: String,
    pub start: i64,
    pub end: i64,
    /// The error that the trace admits to.
    pub bound: i64,
}

/// In order of their starts, outer ones first.
pub fn stages(trace: &mut Trace) -> Vec<Stage> {
    let rows = trace.rows(
        "select name, ts, ts + dur as finish,
                cast(extract_arg(arg_set_id, 'alignment_error_ns') as int) as bound
         from gpu_slice order by ts, dur desc, id",
    );
    rows.into_iter().map(|(name, start, end, bound)| Stage { name, start, end, bound }).collect()
}

/// Each arrow that runs from a thread to the start of a stage, as `thread|stage`, in order.
pub fn arrows(trace: &mut Trace) -> Vec<String> {
    trace.lines(
        "select thread.name as thread, stage.name as stage from flow
         join slice issue on issue.id = slice_out
         join thread_track on thread_track.id = issue.track_id join thread using (utid)
         join slice head on head.id = slice_in
         join gpu_slice stage on stage.ts = head.ts and 'start ' || stage.name = head.name
         where issue.name = 'issue ' || stage.name order by stage.ts, stage.dur desc",
    )
}

/// The samples of the counter `name`, in order.
pub fn counter(trace: &mut Trace, name: &str) -> Vec<(i64, i64)> {
    trace.rows(&format!(
        "select ts, cast(value as int) as value from counter
         join counter_track on counter_track.id = track_id where name = '{name}' order by ts"
    ))
}
