//! `solco profile`, and the exports of samples.

use std::io::Read;
use std::process::Command;

use solco_format::wire::{all, number, pick};
use solco_test_support::sampling::heap_bytes;
use tempfile::tempdir;

use super::faults::{lines_of, record};
use super::{BURN, Perf, both_ways, command_in, compile, load};
use crate::{Running, assert_fails, assert_tidy, json, rows, stdout, text};

fn sum(list: &serde_json::Value, key: &str) -> u64 {
    list.as_array().unwrap().iter().map(|it| it[key].as_u64().unwrap()).sum()
}

both_ways!(a_profile_has_the_trace_processors_samples);
fn a_profile_has_the_trace_processors_samples(perf: Perf) {
    let folder = tempdir().unwrap();
    let path = record(perf, folder.path(), "storm");
    let (mut trace, report) = (load(&path), json(&[&"profile", &path]));
    let rate: f64 = trace.one("select max(value) from counter c join track t on t.id = track_id where name glob '*samples a second*'");
    let samples = trace.count("samples");
    assert_eq!(report["total"].as_f64().unwrap(), samples as f64 * 1e9 / rate);
    assert_eq!(
        [sum(&report["functions"], "self"), sum(&report["lines"], "total")],
        [report["total"].as_u64().unwrap(); 2]
    );

    let lines = json(&[
        &"profile",
        &path,
        &"--slice",
        &"request",
        &"--lines",
        &"faults::render_rows",
        &"--callers",
        &"render_rows",
    ]);
    assert!(lines["total"].as_u64() <= report["total"].as_u64());
    assert_eq!(lines["lines"][0]["line"], lines_of("storm")[0], "{lines:#}");
    assert!(lines["lines"][0]["source"].as_str().unwrap().contains("black_box(vec!"));
    assert!(lines["callers"][0]["source"].as_str().unwrap().contains("render_rows()"), "{lines:#}");
    assert_tidy(&stdout(&[&"profile", &path, &"--lines", &"render_rows"]));

    let heap = json(&[&"profile", &path, &"--heap"]);
    assert_eq!(heap["total"], heap_bytes(&mut trace, "").0);
    assert_fails(&[&"profile", &path, &"--heap", &"--slice", &"request"], "knows no slices");
    assert_fails(&[&"profile", &path, &"--slice", &"nothing"], "none of the samples");
    assert_fails(&[&"profile", &path, &"--lines", &"no_such_function"], "no sample has a function");
    assert_fails(&[&"profile", &crate::fixture()], "solco record --stacks");

    let out = folder.path().join("out");
    stdout(&[&"export", &path, &"--format", &"folded", &"-o", &out]);
    let folded = std::fs::read_to_string(&out).unwrap();
    assert_eq!(
        folded
            .lines()
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum::<u64>(),
        samples
    );
    assert!(
        folded.lines().any(|line| line
            .find("on_threads")
            .is_some_and(|at| line[at..].contains("render_rows")))
    );

    stdout(&[&"export", &path, &"--format", &"PPROF", &"-o", &out]);
    let mut pprof = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(&out).unwrap())
        .read_to_end(&mut pprof)
        .unwrap();
    let strings: Vec<_> = all(&pprof, 6).map(|it| text(it.body)).collect();
    let in_request = |sample: &[u8]| {
        all(sample, 3).any(|label| {
            pick(label.body, [1, 2]).unwrap().map(|it| &*strings[number(it) as usize])
                == ["slice", "request"]
        })
    };
    let nanos = all(&pprof, 2)
        .filter(|it| in_request(it.body))
        .map(|it| all(it.body, 2).flat_map(|it| it.varints()).last().unwrap());
    assert_eq!(lines["total"], nanos.sum::<u64>());
}

both_ways!(a_process_without_solco_is_sampled_or_the_reason_is_given);
fn a_process_without_solco_is_sampled_or_the_reason_is_given(perf: Perf) {
    let folder = tempdir().unwrap();
    let source = format!(
        "{BURN} #include <stdio.h>\n int main() {{ puts(\"ready\"); fflush(stdout); burn(600000); }}"
    );
    let (program, _) =
        Running::start(&mut Command::new(compile(folder.path(), "stranger", &source, &["-g"])));
    let pid = program.0.id().to_string();
    let mut command = command_in(
        folder.path(),
        &["record", "--pid", &pid, "--stacks", "-d", "300ms", "-o", "trace"],
    );
    let output = perf.apply(&mut command).output().unwrap();
    if perf == Perf::Denied {
        assert!(
            !output.status.success() && text(&output.stderr).contains("perf_event_open"),
            "{output:?}"
        );
        return;
    }
    assert!(output.status.success(), "{output:?}");
    let summary = json(&[&"summary", &folder.path().join("trace")]);
    assert_eq!(rows(&summary["functions"], &["function"])[0], "burn");
}

both_ways!(open_starts_on_the_programs_slices);
fn open_starts_on_the_programs_slices(perf: Perf) {
    let folder = tempdir().unwrap();
    let trace = super::faults::record(perf, folder.path(), "timer");
    let pid: u32 = super::load(&trace).one("select pid from process where name = 'faults'");
    let (_server, address) =
        Running::start(crate::solco().args(["open", "--no-browser", "--port", "0"]).arg(&trace));
    let commands = address.trim().split_once("&startupCommands=").unwrap().1;
    let commands: serde_json::Value =
        serde_json::from_str(&percent_encoding::percent_decode_str(commands).decode_utf8_lossy())
            .unwrap();
    // The other pid is that of the sampler, which has a recording but no tracks.
    let pattern = commands[1]["args"][0].as_str().unwrap();
    let pids = pattern.strip_prefix(" (").unwrap().strip_suffix(")$").unwrap();
    assert!(pids.split('|').any(|it| it == pid.to_string()), "{commands}");
    assert_eq!(commands[1]["id"], "dev.perfetto.ExpandTracksByRegex");
}
