//! Keeps the decoder honest: everything that it reads must equal the real trace processor's rows.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;

use super::{Decoded, Slice, Value};
use crate::Trace;

/// The slices that are not GPU stages, each with its place `n` among them.
const NUMBERED: &str = "create perfetto table numbered as
    select id, row_number() over (order by id) - 1 as n from slice
    where track_id not in (select id from track where type = 'gpu_render_stage')";

#[track_caller]
fn assert_same<T: Debug + PartialEq>(
    what: &str,
    ours: impl IntoIterator<Item = T>,
    theirs: Vec<T>,
) {
    let ours: Vec<T> = ours.into_iter().collect();
    for index in 0..ours.len().max(theirs.len()) {
        let (ours, theirs) = (ours.get(index), theirs.get(index));
        assert_eq!(ours, theirs, "row {index} of {what}, in the decoder and the trace processor");
    }
}

/// A number as JSON can carry it: in a dozen digits, or by name if it is not finite.
fn float(value: f64) -> String {
    match value {
        _ if value.is_nan() => "nan".into(),
        _ if value.is_infinite() => format!("{}inf", if value < 0.0 { "-" } else { "" }),
        _ => format!("{:.11e}", value + 0.0),
    }
}

/// An SQL expression whose text [`parse_float`] turns into the same.
fn float_cell(column: &str) -> String {
    format!("iif({column} is null, 'nan', printf('%!.17e', {column}))")
}

fn parse_float(cell: &str) -> String {
    float(cell.parse().unwrap_or_else(|_| panic!("{cell:?} is no number")))
}

impl Decoded {
    /// Asserts that the trace processor, which has loaded the same trace, finds the same in it.
    pub fn assert_agrees_with(&self, processor: &mut Trace) {
        processor.lines("drop table if exists numbered");
        processor.lines(NUMBERED);
        self.compare_slices(processor);
        self.compare_tracks(processor);
        self.compare_arguments(processor);
        self.compare_samples(processor);
        self.compare_stages(processor);

        let flows = processor.rows(
            "select a.n as source, b.n as target from flow
             join numbered a on a.id = slice_out join numbered b on b.id = slice_in order by flow.id",
        );
        assert_same("flows", self.flows.iter().copied(), flows);
        let metadata: Vec<(String, String)> = processor.rows(
            "select substr(name, 4), str_value from metadata where name glob 'cr-*' order by id",
        );
        assert_eq!(self.metadata, metadata.into_iter().collect());
        let loss = "select coalesce(sum(value), 0) from stats
                    where name = 'traced_buf_trace_writer_packet_loss'";
        assert_eq!(self.reported_loss, processor.one::<u64>(loss));
    }

    fn compare_slices(&self, processor: &mut Trace) {
        let row = |it: &Slice| {
            let duration = it.end.map_or(-1, |end| end - it.start);
            let source = it.source.as_ref();
            let source = source.map(|it| format!("{}:{} {}", it.file, it.line, it.function));
            (it.name.clone(), it.category.clone(), it.start, duration, it.depth, it.parent, source)
        };
        let theirs = processor.rows(
            "select coalesce(name, '') as name, coalesce(category, '') as category, ts, dur, depth, parent.n,
                    extract_arg(arg_set_id, 'source.file_name') || ':' || extract_arg(arg_set_id, 'source.line_number')
                        || ' ' || coalesce(extract_arg(arg_set_id, 'source.function_name'), '') as source
             from numbered own join slice using (id) left join numbered parent on parent.id = parent_id
             order by own.n",
        );
        assert_same("slices", self.slices.iter().map(row), theirs);
    }

    fn compare_tracks(&self, processor: &mut Trace) {
        type Row = (String, String, Option<i64>, String);
        let tracks: Vec<(u64, String, String, Option<i64>, String)> = processor.rows(
            "select t.id, coalesce(t.name, '') as name, coalesce(p.name, '') as parent, tid,
                    coalesce(thread.name, '') as thread
             from track t left join track p on p.id = t.parent_id
             left join thread_track on thread_track.id = t.id and t.type = 'thread_execution'
             left join thread using (utid)",
        );
        let tracks: HashMap<u64, Row> =
            tracks.into_iter().map(|it| (it.0, (it.1, it.2, it.3, it.4))).collect();
        let ids: Vec<u64> =
            processor.rows("select track_id from numbered join slice using (id) order by n");
        // Of two threads with one tid, the viewer may leave one without its name.
        let mut uuids = HashMap::<i64, HashSet<u64>>::new();
        for slice in self.slices.iter().filter(|it| it.is_on_thread()) {
            uuids.entry(slice.thread().tid).or_default().insert(slice.track.uuid);
        }
        let comparable = |mut row: Row| {
            if row.2.is_some_and(|tid| uuids.get(&tid).is_some_and(|it| it.len() > 1)) {
                row.3.clear();
            }
            row
        };
        let row = |slice: &Slice| -> Row {
            let (track, thread) = (&slice.track, slice.track.thread.as_ref());
            let parent = track.parent.as_ref().map(|it| it.name.clone()).unwrap_or_default();
            let thread_name = thread.map(|it| it.name.clone()).unwrap_or_default();
            (track.name.clone(), parent, thread.map(|it| it.tid), thread_name)
        };
        let theirs = ids.iter().map(|id| comparable(tracks[id].clone())).collect();
        assert_same("the tracks of slices", self.slices.iter().map(row).map(comparable), theirs);

        let pids: Vec<u32> = processor.rows("select pid from process");
        assert!(self.processes.keys().all(|pid| pids.contains(pid)), "{pids:?}");
    }

    fn compare_arguments(&self, processor: &mut Trace) {
        let mut ours = Vec::new();
        for (index, slice) in self.slices.iter().enumerate() {
            for (key, value) in slice.flat_arguments() {
                let (kind, shown) = match value {
                    Value::Bool(_) => ("bool", value.to_string()),
                    Value::Unsigned(_) => ("uint", value.to_string()),
                    Value::Signed(_) => ("int", value.to_string()),
                    Value::Float(value) => ("real", float(*value)),
                    Value::Text(_) | Value::List(_) => ("string", value.to_string()),
                };
                ours.push((index, key, kind.to_owned(), shown));
            }
        }
        let mut theirs: Vec<(usize, String, String, String)> = processor.rows(&format!(
            "select n, substr(key, 7) as key, value_type,
                    iif(value_type = 'real', {}, coalesce(display_value, '')) as shown
             from numbered join slice using (id) join args using (arg_set_id)
             where key glob 'debug.*' order by 1, 2",
            float_cell("real_value")
        ));
        theirs.iter_mut().filter(|it| it.2 == "real").for_each(|it| it.3 = parse_float(&it.3));
        assert_same("arguments", ours, theirs);
    }

    fn compare_samples(&self, processor: &mut Trace) {
        let mut theirs: Vec<(String, Option<String>, i64, String)> = processor.rows(&format!(
            "select name, unit, ts, {} as value from counter
             join counter_track on counter_track.id = track_id
             where counter_track.type glob '*track_event' and name != 'solco: end of recording' order by counter.id",
            float_cell("value")
        ));
        theirs.iter_mut().for_each(|it| it.3 = parse_float(&it.3));
        let ours = self.samples.iter();
        let ours =
            ours.map(|it| (it.track.name.clone(), it.track.unit.clone(), it.time, float(it.value)));
        assert_same("samples", ours, theirs);
    }

    fn compare_stages(&self, processor: &mut Trace) {
        let theirs = processor.rows(
            "select gpu_slice.name, track.name as queue, pid, ts, ts + dur as finish,
                    extract_arg(gpu_slice.arg_set_id, 'alignment_error_ns') as bound
             from gpu_slice join track on track.id = track_id
             join process on process.upid = extract_arg(gpu_slice.arg_set_id, 'upid')
             order by gpu_slice.id",
        );
        let ours = self.stages.iter().map(|it| {
            let bound = it.arguments.get("alignment_error_ns").cloned();
            (it.name.clone(), it.queue.clone(), it.pid, it.start, it.end, bound)
        });
        assert_same("GPU stages", ours, theirs);
    }
}
