//! A host that has solco, and a session.

use std::collections::HashSet;
use std::task::{Context, Waker};

use solco::prelude::*;
use solco_test_support::{Decoded, Trace, Turn};

use crate::loader::Plugin;
use crate::{is_mapped, plugin_file, record};

#[test]
#[ignore = "needs the trace processor"]
fn each_kind_of_event_nests_in_the_hosts_whenever_the_plugin_was_loaded() {
    let turn = Turn::take();
    let early = Plugin::load(&plugin_file(&turn, "early.so"));
    assert_eq!(early.run("is-on", 0), 0);
    let (_, report) = record(&turn, Session::builder().categories("-*.noise"), |_| {
        for plugin in [&early, &Plugin::load(&plugin_file(&turn, "late.so"))] {
            let flow = Flow::new();
            trace_event!("host", "call"; flow = flow);
            plugin.run("kinds", flow.id());
        }
    });
    assert!(report.is_clean() && early.run("is-on", 0) == 0, "{report}");
    let mut trace = Trace::load(turn.path("trace"));
    let once = ["call", "  scope", "    instant 1", "span", "    delegate delegated", "delegated"];
    assert_eq!(trace.tree("true"), [once, once].concat());
    assert_eq!(trace.arguments("scope")[..4], ["late[0]=1", "late[1]=2", "n=7", "text=formatted"]);
    let arrows = "select a.name, b.name as target from flow join slice a on a.id = slice_out join slice b on b.id = slice_in";
    assert_eq!(trace.lines(arrows), ["call|scope", "delegate delegated|delegated"].repeat(2));
    assert_eq!(
        trace.lines(
            "select count(*) as n, count(distinct track_id) as tracks, max(value) from counter
             join track on track.id = track_id where name not glob 'solco: *'"
        ),
        ["2|1|2.5"]
    );
}

#[test]
fn filters_and_sessions_come_and_go() {
    let turn = Turn::take();
    let plugin = Plugin::load(&plugin_file(&turn, "plugin.so"));
    let (first, _) = record(&turn, Session::builder(), |session| {
        for (number, filter) in (0..).zip(["plugin", "host", "*"]) {
            session.set_categories(filter).unwrap();
            plugin.run("work", number);
        }
        plugin.run("span", 0);
    });
    assert_eq!(
        (first.arguments("edition-A"), first.one("held").end),
        (vec!["number=0".into(), "number=2".into()], None)
    );
    // The end of a span from the first session.
    let (second, report) =
        record(&turn, Session::builder(), |_| _ = (plugin.run("span", 0), plugin.run("work", 3)));
    assert!(second.tree() == ["edition-A"] && report.is_clean());
}

#[test]
fn spans_and_tasks_belong_to_the_hosts_task_and_their_ids_never_clash() {
    let turn = Turn::take();
    let plugins = ["a.so", "b.so"].map(|name| Plugin::load(&plugin_file(&turn, name)));
    let (trace, report) = record(&turn, Session::builder(), |_| {
        let for_each = |command| plugins.iter().for_each(|plugin| _ = plugin.run(command, 0));
        let request = std::pin::pin!(
            trace_task!("host", "request").wrap(async { ["span", "task"].map(for_each) })
        );
        assert!(request.poll(&mut Context::from_waker(Waker::noop())).is_ready());
        std::thread::scope(|threads| _ = threads.spawn(|| ["span", "task"].map(for_each)));
    });
    assert!(report.is_clean() && trace.slices.iter().all(|it| it.is_finished()), "{report}");
    let request = trace.one("request").number("task_id");
    assert_eq!(
        trace.named("held").iter().map(|it| it.number("task_id")).collect::<Vec<_>>(),
        [request; 2]
    );
    let tasks = trace.named("task");
    assert!(tasks.iter().all(|it| (
        it.number("parent_task_id"),
        it.number("polls"),
        &*it.track.name
    ) == (request, 2, "request")));
    assert_eq!(
        tasks.iter().map(|it| it.number("task_id")).chain([request]).collect::<HashSet<_>>().len(),
        3
    );
}

#[test]
fn large_values_are_cut_to_the_hosts_ring_and_losses_are_counted() {
    let turn = Turn::take();
    let plugin = Plugin::load(&plugin_file(&turn, "plugin.so"));
    let (trace, report) = record(&turn, Session::builder().ring_size(16 << 10), |_| {
        [300, 500, 1_000_000].into_iter().for_each(|bytes| _ = plugin.run("large", bytes));
        plugin.run("reversed", 0);
        (0..5000).for_each(|number| _ = plugin.run("work", number));
    });
    let lengths: Vec<_> = trace
        .named("large")
        .iter()
        .map(|it| it.text("text").trim_end_matches("…[cut]").len())
        .collect();
    assert_eq!(
        (lengths, trace.named("edition-A").len(), report.events_lost),
        (vec![300, 500, 2048], 5000, 1)
    );
}

#[test]
fn a_plugins_session_from_the_environment_stands_for_the_hosts() {
    let turn = Turn::take();
    let plugin = Plugin::load(&plugin_file(&turn, "plugin.so"));
    let session = Session::builder().in_memory(1 << 20).start().unwrap();
    plugin.run("from-env", 0);
    let answers = ["is-recording", "categories plugin", "categories -", "snapshot /no/such/folder"]
        .map(|it| plugin.run(it, 0));
    assert_eq!(answers, [1, 1, 0, 0]);
    trace_instant!("host", "filtered out");
    plugin.run("work", 0);
    assert_eq!(plugin.run(&format!("snapshot {}", turn.path("trace").display()), 0), 1);
    assert_eq!(Decoded::load(turn.path("trace")).tree(), ["edition-A"]);
    drop(session);
    assert_eq!(plugin.run("is-recording", 0), 0);
    plugin.run("finish", 0);
}

#[test]
fn the_host_can_be_the_guest_and_a_plugin_can_keep_a_session_of_its_own() {
    let turn = Turn::take();
    let plugin = Plugin::load(&plugin_file(&turn, "plugin.so"));
    plugin.run(&format!("start {}", turn.path("plugins").display()), 0);
    let outer = trace_scope!("host", "as a guest");
    let (hosts, _) = record(&turn, Session::builder(), |_| {
        trace_event!("host", "in its own");
        plugin.run("work", 0);
    });
    drop(trace_scope!("host", "as a guest again"));
    drop(outer);
    plugin.run("finish", 0);
    assert_eq!(hosts.tree(), ["in its own"]);
    assert_eq!(
        Decoded::load(turn.path("plugins")).tree(),
        ["as a guest", "  edition-A", "  as a guest again"]
    );
}

#[test]
fn a_followed_child_gets_the_plugins_events_and_the_parent_does_not() {
    let turn = Turn::take();
    let (plugin, mut child) = (Plugin::load(&plugin_file(&turn, "plugin.so")), 0);
    let (parents, _) = record(&turn, Session::builder().follow_forks(true), |session| {
        plugin.run("work", 1);
        // SAFETY: the child uses only solco and the allocator, and never returns.
        unsafe {
            child = libc::fork();
            if child == 0 {
                plugin.run("work", 2);
                libc::_exit(session.flush().is_err().into());
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
    });
    assert_eq!(parents.arguments("edition-A"), ["number=1"]);
    assert_eq!(
        Decoded::load(turn.path(&format!("trace.pid-{child}"))).arguments("edition-A"),
        ["number=2"]
    );
}

#[test]
fn gpu_stages_are_counted_and_flushed_whether_or_not_the_plugin_stays() {
    for stays in [true, false] {
        let turn = Turn::take();
        let mut plugin = Some(Plugin::load(&plugin_file(&turn, "gpu.so")));
        let (trace, report) = record(&turn, Session::builder(), |_| {
            let (gpu, now) = (GpuTimeline::new("host's", 1.0), || Timestamp::now().as_boot_nanos());
            trace_gpu_stage!(gpu.queue("queue"), "host", "own").finish(now()..now()).unwrap();
            plugin.as_ref().unwrap().run("stages", 0);
            plugin.take_if(|_| !stays);
            assert_eq!(is_mapped("gpu.so"), stays);
        });
        let stages = trace.stages.iter().map(|it| (&*it.name, &*trace.gpus[&it.gpu_id]));
        assert_eq!(stages.collect::<Vec<_>>(), [("own", "host's"), ("stage", "plugin's")]);
        assert_eq!((report.events_lost, report.missing_stages.len()), (1, 1), "{report}");
        // Its timeline holds the last of these back.
        let mut samples = trace.samples.iter().filter(|it| it.track.path().contains("plugin's"));
        assert!(
            samples.any(|it| it.track.name == "GPU utilisation" && it.value.to_string() == "0")
        );
    }
}

#[test]
fn the_hosts_choice_about_wake_delays_holds_in_the_plugin() {
    let turn = Turn::take();
    let plugin = Plugin::load(&plugin_file(&turn, "plugin.so"));
    for wanted in [true, false] {
        let work = |_: &_| (0..2).for_each(|_| _ = plugin.run("task", 0));
        let (trace, _) = record(&turn, Session::builder().wake_delays(wanted), work);
        assert_eq!(
            trace.one("task").arguments.iter().any(|(key, _)| key == "wake_delay_ns"),
            wanted
        );
    }
}
