//! How often `solco diff --fail-above 10%` fails on identical runs, and how often it catches a slice that does
//! 20% more work. Each run is a process of its own, which does real work on this machine.
//!
//! `cargo bench --package solco-cli --bench noise`

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;

use solco::prelude::*;

const PAIRS: usize = 100;
const REQUESTS: u64 = 300;

/// Requests of many sizes, each with four parts. `hash` does `percent` of its usual work.
fn serve(trace: &Path, percent: u64) {
    let session = Session::builder().file(trace).start().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..REQUESTS {
        let numbers: Vec<u64> = (0..random.u64(200..2000)).map(|_| random.u64(..)).collect();
        trace_event!("bench", "request");
        let text = {
            trace_event!("bench", "print");
            serde_json::to_string(&numbers).unwrap()
        };
        let mut parsed: Vec<u64> = {
            trace_event!("bench", "parse");
            serde_json::from_str(&text).unwrap()
        };
        let sort = trace_scope!("bench", "sort");
        parsed.sort();
        drop(sort);
        trace_event!("bench", "hash");
        let bytes = text.bytes().cycle().take(text.len() * percent as usize / 100);
        black_box(
            bytes.fold(0_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)),
        );
    }
    session.finish().unwrap();
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    if let [_, flag, trace, percent] = &arguments[..]
        && flag == "--child"
    {
        return serve(trace.as_ref(), percent.parse().unwrap());
    }
    let folder = tempfile::tempdir().unwrap();
    let sides = [("before", "100"), ("same", "100"), ("slower", "120")];
    let mut counts = BTreeMap::<usize, [usize; 2]>::new();
    for _ in 0..PAIRS {
        // The sides take turns, as the manual advises.
        let mut runs: [Vec<PathBuf>; 3] = Default::default();
        for (number, (side, (name, percent))) in
            (0..3).flat_map(|number| sides.into_iter().enumerate().map(move |it| (number, it)))
        {
            let (trace, mut child) =
                (folder.path().join(format!("{name}-{number}")), Command::new(&arguments[0]));
            assert!(child.arg("--child").arg(&trace).arg(percent).status().unwrap().success());
            runs[side].push(trace);
        }
        for each in [1, 3] {
            let regressions = |after: &[PathBuf]| -> Vec<String> {
                let mut diff = Command::new(env!("CARGO_BIN_EXE_solco"));
                diff.args(["diff", "--json", "--fail-above", "10%"]).args(&runs[0][..each]);
                let output = diff.arg("--after").args(&after[..each]).output().unwrap();
                let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
                let rows = report["slices"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|it| it["verdict"] == "regression");
                let names: Vec<_> =
                    rows.map(|it| it["name"].as_str().unwrap().to_owned()).collect();
                assert_eq!(output.status.code(), Some(if names.is_empty() { 0 } else { 3 }));
                names
            };
            let [false_alarms, caught] = counts.entry(each).or_default();
            *false_alarms += usize::from(!regressions(&runs[1]).is_empty());
            *caught += usize::from(regressions(&runs[2]).contains(&"hash".to_owned()));
        }
    }
    for (each, [false_alarms, caught]) in counts {
        println!(
            "{each} a side: {false_alarms} of {PAIRS} identical pairs fail (goal 5), and {caught} catch the slower slice (goal 95)"
        );
    }
}
