//! Names, categories, fields and source locations.

use std::fmt;

use solco::Session;
use tracing::field::Empty;
use tracing::{debug_span, info, info_span, warn};

use crate::common::*;

#[derive(Debug)]
struct Refused(std::io::Error);

impl fmt::Display for Refused {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("refused")
    }
}

impl std::error::Error for Refused {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn fields_keep_their_types() {
    let mut trace = record(|| {
        let error = Refused(std::io::Error::other("disk full"));
        let _span = debug_span!(
            "typed",
            a = -3,
            b = 7_u64,
            skipped = Empty,
            c = 0.5,
            d = true,
            e = "text",
            f = ?Some(1),
            g = %'x',
            h = u128::MAX,
            i = &error as &dyn std::error::Error,
            r#type = 1,
        )
        .entered();
    });
    let rows = trace.lines(
        "select substr(key, 7) as k, value_type, display_value from slice join args using (arg_set_id)
         where key glob 'debug.*' and key != 'debug.span_id' order by key",
    );
    let expected = [
        "a|int|-3",
        "b|uint|7",
        "c|real|0.5",
        "d|bool|true",
        "e|string|text",
        "f|string|Some(1)",
        "g|string|x",
        &format!("h|string|{}", u128::MAX),
        "i|string|refused: disk full",
        "level|string|DEBUG",
        "type|int|1",
    ];
    assert_eq!(rows, expected);
}

#[test]
#[ignore = "needs the trace processor"]
fn spans_events_and_logs_have_target_level_and_location() {
    let line = line!();
    let mut trace = record(|| {
        let _span = info_span!(target: "db", "query").entered();
        warn!(target: "db::pool", waiting = 3, "no connection after {} ms", 20);
        log::error!(target: "legacy", "from {}", "log");
        log::info!("in its module");
        info!(name: "named", size = 1, "with a message");
    });
    let rows = trace.lines(&format!(
        "select name, category, depth, {} as level,
           extract_arg(arg_set_id, 'source.line_number') - {line} as line
         from slice where extract_arg(arg_set_id, 'source.file_name') = '{}' order by ts",
        argument("level"),
        file!()
    ));
    let expected = [
        "query|db|0|INFO|2",
        "no connection after 20 ms|db::pool|1|WARN|3",
        "from log|legacy|1|ERROR|4",
        "in its module|bridge::values|1|INFO|5",
        "named|bridge::values|1|INFO|6",
    ];
    assert_eq!(rows, expected);
    let expected = [
        "level=WARN message=no connection after 20 ms waiting=3",
        "level=ERROR message=from log",
        "level=INFO message=in its module",
        "level=INFO message=with a message size=1",
    ];
    assert_eq!(arguments(&mut trace, "depth = 1"), expected);
}

#[test]
#[ignore = "needs the trace processor"]
fn an_event_without_a_message_is_named_after_its_place() {
    let mut trace = record(|| info!(retries = 2));
    assert_eq!(trace.tree("true"), [format!("event {}:{}", file!(), line!() - 1)]);
    assert_eq!(arguments(&mut trace, "true"), ["level=INFO retries=2"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn recorded_values_reach_the_open_slice_later_slices_and_the_bar() {
    let mut trace = record(|| {
        let span = info_span!("upload", sent = 0, status = Empty);
        span.in_scope(|| (1..=100_000).for_each(|sent| _ = span.record("sent", sent)));
        span.record("status", "done");
        span.in_scope(|| ());
        span.record("sent", -1);
    });
    let expected = ["level=INFO sent=100000", "level=INFO sent=100000 status=done"];
    assert_eq!(arguments(&mut trace, ON_THREAD), expected);
    assert_eq!(arguments(&mut trace, IS_BAR), ["level=INFO sent=-1 status=done"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_value_recorded_after_the_only_exit_is_shown_on_a_bar() {
    let mut trace = record(|| {
        let span = info_span!("query", rows = Empty);
        let rows = span.in_scope(|| 3);
        span.record("rows", rows);
    });
    assert_eq!(arguments(&mut trace, IS_BAR), ["level=INFO rows=3"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn only_bevy_and_opentelemetry_fields_name_a_slice() {
    let mut trace = record(|| {
        for name in
            ["game::ai::steer<game::Orc, a::B>", "game::Map::load", "game::init::{{closure}}"]
        {
            let span = info_span!(target: "bevy_ecs::system", "system", name);
            span.in_scope(|| ());
        }
        info_span!(target: "bevy_ecs::schedule", "schedule", name = %"Update").in_scope(|| ());
        info_span!("greet", name = "Ada").in_scope(|| ());
        let span = info_span!("HTTP request", otel.name = Empty);
        span.in_scope(|| ());
        span.record("otel.name", "GET /");
        span.in_scope(|| ());
    });
    let expected = [
        "steer<Orc, B>",
        "Map::load",
        "init::{{closure}}",
        "schedule: Update",
        "greet",
        "HTTP request",
        "GET /",
    ];
    assert_eq!(trace.tree(ON_THREAD), expected);
    let bar = "select slice.name as bar, track.name from slice join track on track_id = track.id";
    assert_eq!(trace.lines(&format!("{bar} where {IS_BAR}")), ["GET /|HTTP request"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_value_may_trace_while_it_is_formatted() {
    struct Nosy;
    impl fmt::Debug for Nosy {
        fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            solco::trace_instant!("test", "formatting");
            tracing::Span::current().record("looked", true);
            formatter.write_str("nosy")
        }
    }
    let mut trace = record(|| {
        let span = info_span!("outer", value = Empty, looked = Empty).entered();
        span.record("value", tracing::field::debug(Nosy));
    });
    assert_eq!(trace.tree("true"), ["outer", "  formatting"]);
    assert_eq!(arguments(&mut trace, "depth = 0"), ["level=INFO looked=true value=nosy"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn huge_values_are_cut_and_leave_the_other_keys_alone() {
    let huge = "é".repeat(100_000);
    let mut trace = record_with(Session::builder().ring_size(16 << 10), || {
        info_span!("huge", first = huge, second = ?huge, last = 7).in_scope(|| info!("{huge}"));
    });
    let (first, last) = (argument("first"), argument("last"));
    let cut = format!("slice where name = 'huge' and {first} glob 'éé*cut]' and {last} = 7");
    assert_eq!(trace.count(&cut), 1);
    assert_eq!(trace.count("slice where depth = 1 and name glob 'éé*cut]'"), 1);
}

#[test]
#[ignore = "needs the trace processor"]
fn fields_named_like_solcos_keys_keep_their_names() {
    let mut trace = record(|| {
        let span = info_span!("span", level = 1, span_id = Empty, cut = 3);
        span.record("span_id", "mine");
        let guard = span.enter();
        info!(name: "event", level = 4);
        std::thread::scope(|scope| _ = scope.spawn(move || drop(guard)));
        info!(name: "after", span_id = 5);
    });
    let [level, id, cut] = ["level", "span_id", "cut"].map(argument);
    let [own_level, own_id, own_cut] = ["solco_level", "solco_span_id", "solco_cut"].map(argument);
    let rows = trace.lines(&format!(
        "select name, {level} as a, {id} as b, {cut} as c, {own_level} as d, {own_id} > 0 as e,
           {own_cut} glob '*another thread*' as f from slice where {ON_THREAD} order by ts"
    ));
    let expected = [
        "span|1|mine|3|INFO|1|1",
        "event|4|null|null|INFO|null|null",
        "after|INFO|5|null|null|null|null",
    ];
    assert_eq!(rows, expected);
}
