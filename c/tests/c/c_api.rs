//! `solco.h`.

use std::process::Command;
use std::sync::LazyLock;

use solco_test_support::{Decoded, Trace};

use crate::build::{Library, Program, Run, samples};

static API: LazyLock<Program> = LazyLock::new(|| Program::build("api.c", Library::Shared, &[]));

#[test]
#[ignore = "needs a C compiler and the trace processor"]
fn scopes_have_their_arguments_and_flows_with_either_library() {
    let run = Program::build("api.c", Library::Static, &[]).run("scopes");
    let tree = ["outer", "  named late", "    mark", "send", "relay", "receive"];
    let arguments = [
        "bool=true",
        "double=0.5",
        "int=-9223372036854775808",
        "part=abc",
        "rows=7",
        "text=héllo",
        "uint=18446744073709551615",
    ];
    for trace in [run.trace(), API.run("scopes").trace()] {
        assert_eq!(trace.tree(), tree);
        assert_eq!(trace.arguments("outer"), arguments);
        assert_eq!(trace.arguments("mark"), ["index=2"]);
        assert_eq!(trace.one("outer").category, "app");
        assert_eq!(trace.arrows(), ["relay -> receive", "send -> relay"]);
    }
    assert_eq!(Trace::load(run.path("trace")).tree("true"), tree);
}

#[test]
#[ignore = "needs a C compiler"]
fn events_go_to_their_tracks_and_times() {
    let trace = API.run("tracks").trace();
    assert_eq!(samples(&trace), ["disk/queued=3 bytes", "in flight=1", "load=0.25"]);
    assert_eq!(trace.one("read").track.path(), "disk/reads");
    assert_eq!(trace.arguments("read"), ["block=9", "bytes=512"]);
    assert!(trace.one("plain").is_finished());

    let (dma, interrupt) = (trace.one("dma"), trace.one("interrupt"));
    let now = dma.number("now") as i64;
    assert_eq!((dma.start - now, dma.duration()), (1000, 2000));
    assert_eq!((interrupt.start - now, interrupt.track.path()), (4000, "disk/reads".into()));
    assert_eq!(trace.counter("in flight")[0].time - now, 5000);

    let frames = trace.named("frame");
    assert_eq!(frames.iter().map(|frame| frame.number("index")).collect::<Vec<_>>(), [0, 1, 2]);
    assert_eq!(frames[0].end, Some(frames[1].start));
}

#[test]
#[ignore = "needs a C compiler"]
fn tasks_have_polls_and_outcomes() {
    let trace = API.run("tasks").trace();
    let bars = trace.named("fiber").into_iter();
    let bars = bars.map(|bar| (bar.number("wanted"), bar.text("outcome"), bar.number("polls")));
    assert_eq!(
        bars.collect::<Vec<_>>(),
        [(1, "completed", 2), (2, "cancelled", 2), (3, "panicked", 2)]
    );
    for step in trace.named("step") {
        assert_eq!(trace.parent(step).unwrap().name, "poll fiber");
    }
    assert!(trace.one("await").is_finished());
}

#[test]
#[ignore = "needs a C compiler"]
fn a_gpu_stage_has_its_duration_and_a_refused_one_is_lost() {
    let trace = Decoded::load_lossy(API.run("gpu").path("trace"));
    let [stage] = &trace.stages[..] else { panic!("{:?}", trace.stages) };
    assert_eq!((&*stage.name, &*stage.arguments["lights"]), ("shadows", "3"));
    assert!(stage.queue.contains("graphics"), "{stage:?}");
    assert!((stage.end - stage.start - 200_000).abs() < 100, "{stage:?}");
    assert_eq!(trace.reported_loss, 1);
}

#[test]
#[ignore = "needs a C compiler"]
fn sessions_filter_flush_and_take_snapshots() {
    let run = API.run("sessions");
    assert_eq!(run.trace().tree(), ["net", "db"]);
    assert_eq!(Decoded::load(run.path("flushed")).tree(), ["net", "db"]);
    assert_eq!(Decoded::load(run.path("snapshot")).tree(), ["kept"]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_plugin_may_be_unloaded_while_the_library_stays() {
    let plugins = [r#"-DNAME="even""#, r#"-DNAME="odd""#]
        .map(|name| Program::build("plugin.c", Library::Shared, &["-shared", "-fPIC", name]).0);
    let host = Program::build("host.c", Library::Shared, &[]);
    let trace = Run::of(Command::new(host.0).args(plugins)).trace();

    let rounds = ["round", "  even", "round", "  odd"].repeat(50);
    assert_eq!(trace.tree_where(|slice| slice.is_on_thread()), rounds);
    let spans = ["outlives even", "outlives odd"].repeat(50);
    assert_eq!(trace.tree_where(|slice| !slice.is_on_thread()), spans);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_plugin_with_its_own_copy_leaves_no_callsite_behind() {
    let flags = ["-shared", "-fPIC", r#"-DNAME="own""#, "-Wl,--exclude-libs,ALL"];
    let plugin = Program::build("plugin.c", Library::Static, &flags);
    let host = Program::build("reload.c", Library::Shared, &[]);
    let leaked: i64 = Run::of(Command::new(host.0).arg(plugin.0)).output.parse().unwrap();
    // A callsite takes over 300 bytes, and there were 2,000.
    assert!(leaked < 100_000, "{leaked}");
}

#[test]
#[ignore = "needs a C compiler"]
fn malloc_can_be_traced() {
    // The sanitizers have a malloc of their own.
    let program = Program::build("allocator.c", Library::Shared, &["-fno-sanitize=all"]);
    let trace = program.run("").trace();
    assert_eq!(trace.named("malloc").iter().filter(|it| it.number("bytes") == 12345).count(), 1);
}
