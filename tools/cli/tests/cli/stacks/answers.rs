//! What `explain`, `diff` and the reader make of samples.

use std::path::Path;
use std::process::Command;

use solco::read::{Item, Reader};
use tempfile::tempdir;

use super::{Perf, both_ways, load, sampled_path};
use crate::{json, rows, run, solco};

fn sample(perf: Perf, path: &Path, arguments: &[&str]) {
    let mut command = Command::new(sampled_path());
    command.args(arguments).env("SOLCO_TRACE", path);
    perf.run(command.env("SOLCO_STACKS", "1").env("SOLCO_THREAD_STATES", "1"));
}

both_ways!(a_slices_states_and_samples_are_the_trace_processors);
fn a_slices_states_and_samples_are_the_trace_processors(perf: Perf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    for is_from_outside in [false, true] {
        if is_from_outside {
            perf.run(
                solco()
                    .args(["record", "--stacks", "--thread-states", "-o"])
                    .arg(&path)
                    .arg(sampled_path())
                    .arg("states"),
            );
        } else {
            sample(perf, &path, &["states"]);
        }
        let (report, mut trace) = (json(&[&"explain", &path, &"request"]), load(&path));
        let request = "(select ts as a, ts + dur as b, utid from slice join thread_track t on t.id = track_id where slice.name = 'request')";
        let samples = trace
            .count(&format!("perf_sample join {request} using (utid) where ts between a and b"));
        let counts =
            report["functions"].as_array().unwrap().iter().map(|it| it["count"].as_f64().unwrap());
        assert!(samples > 0 && counts.sum::<f64>() == samples as f64, "{samples} in {report:#}");

        let mut states = rows(&report["states"], &["name", "time_ns"]);
        states.retain(|row| !row.starts_with("in no known state"));
        states.sort();
        if perf == Perf::Allowed {
            let theirs = trace.lines(&format!(
                "select case state when 'Running' then 'running' when 'R' then 'runnable, waiting for a CPU' else 'asleep' end as name,
                        sum(min(iif(dur < 0, b, ts + dur), b) - max(ts, a)) as nanos
                 from thread_state join {request} using (utid) where state != 'T' and ts < b and (dur < 0 or ts + dur > a) group by 1 order by 1"
            ));
            assert_eq!(states, theirs);
            assert!(
                report["sleeps"][0]["name"].as_str().unwrap().contains("waits_for_reply"),
                "{report:#}"
            );
        } else {
            assert!(
                states[0].starts_with("runnable or asleep|") && states[1].starts_with("running|"),
                "{states:?}"
            );
        }

        let leaf = |item| {
            if let Item::Stack(it) = item {
                Some((it.time, it.functions().next()?.to_owned()))
            } else {
                None
            }
        };
        let ours: Vec<_> = Reader::open(&path)
            .unwrap()
            .filter_map(leaf)
            .filter(|it| !it.1.starts_with('['))
            .collect();
        let theirs: Vec<(u64, String)> = trace.rows(
            "select ts, frame.name from perf_sample join stack_profile_callsite site on site.id = callsite_id
             join stack_profile_frame frame on frame.id = frame_id where frame.name not glob '[[]*' and frame.name != '' order by ts",
        );
        assert_eq!(ours, theirs);
    }
}

both_ways!(where_no_slice_can_be_judged_functions_are);
fn where_no_slice_can_be_judged_functions_are(perf: Perf) {
    let folder = tempdir().unwrap();
    let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
    sample(perf, &before, &["shares", "10"]);
    sample(perf, &after, &["shares", "50"]);
    let output = run(&[&"diff", &before, &after, &"--fail-above", &"50%", &"--json"]);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &report["functions"][0]["verdict"]),
        (Some(3), &"regression".into()),
        "{report:#}"
    );
    let reverse = run(&[&"diff", &after, &before, &"--fail-above", &"50%"]);
    assert_eq!(reverse.status.code(), Some(0), "{}", crate::text(&reverse.stdout));
}
