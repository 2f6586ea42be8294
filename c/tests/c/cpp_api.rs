//! `solco.hpp`, as C++17.

use std::sync::LazyLock;

use solco_test_support::{Decoded, Value};

use crate::build::{Library, Program, samples};

static API: LazyLock<Program> = LazyLock::new(|| Program::build("api.cpp", Library::Shared, &[]));

#[test]
#[ignore = "needs a C++ compiler"]
fn arguments_keep_their_types() {
    let trace = API.run("arguments").trace();
    let values = [
        ("bool", Value::Bool(true)),
        ("short", Value::Signed(-1)),
        ("float", Value::Float(2.5)),
        ("u64", Value::Unsigned(1 << 40)),
        ("enum", Value::Signed(-2)),
        ("bits", Value::Unsigned(5)),
        ("pointer", Value::Unsigned(16)),
        ("from C", Value::Signed(1)),
    ];
    assert_eq!(trace.one("values").arguments, values.map(|(key, value)| (key.to_owned(), value)));
    let temporary = format!("temporary={}", "t".repeat(20));
    let texts = [
        "buffer=buffer",
        "empty=",
        "literal=literal",
        "none=None",
        "string=string",
        &temporary,
        "view=str",
    ];
    assert_eq!(trace.arguments("texts"), texts);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_name_may_be_any_text() {
    let trace = API.run("names").trace();
    let names: Vec<_> = trace.slices.iter().map(|slice| &slice.name).collect();
    let long = "n".repeat(20);
    let expected = [
        "names", "local", "constant", "first", "buffer 0", "second", "buffer 1", &long, "view",
        "zero", "one", "once",
    ];
    assert_eq!(names, expected);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn guards_end_once_and_options_apply() {
    let trace = API.run("events").trace();
    assert_eq!(trace.arguments("send"), ["rows=7"]);
    assert_eq!(trace.arrows(), ["send -> receive"]);
    assert_eq!(samples(&trace), ["busy=1", "disk/reads/queued=3 count"]);
    assert_eq!(trace.one("read").track.path(), "disk/reads");
    assert_eq!(trace.arguments("read"), ["block=9", "bytes=512"]);
    let after = Some(trace.one("after replacing").start);
    assert!(trace.one("replaced").is_finished() && trace.one("replaced").end <= after);
    assert!(trace.one("last").end >= after);
    assert_eq!(trace.arguments("frame"), ["index=0", "index=1", "index=2"]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_category_that_is_off_evaluates_nothing() {
    let run = API.run("sessions");
    assert_eq!(run.trace().tree(), ["on"]);
    assert_eq!(Decoded::load(run.path("snapshot")).tree(), ["kept"]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_gpu_stage_is_finished_or_lost() {
    let trace = Decoded::load_lossy(API.run("gpu").path("trace"));
    let [stage] = &trace.stages[..] else { panic!("{:?}", trace.stages) };
    assert_eq!((&*stage.name, &*stage.arguments["lights"]), ("shadows", "3"));
    assert!((stage.end - stage.start - 200_000).abs() < 100, "{stage:?}");
}
