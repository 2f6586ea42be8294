//! `solco stuck` on many threads and tasks.

use serde_json::{Value, json};
use solco::{Session, trace_span};
use solco_test_support::{Turn, eventually};

use crate::attach::Host;
use crate::{run, text};

fn stuck(host: &Host, source: &[&str]) -> Value {
    serde_json::from_slice(&host.run(&[&["stuck", "--json"], source].concat()).stdout).unwrap()
}

#[test]
fn every_thread_shows_and_tasks_that_wait_at_one_place_are_grouped() {
    let host = Host::start(&["crowd", "200", "1200"], Some("16M"));
    // The process answers after a pass of its drain, so the buffer has as much by then.
    for source in [&["--pid", &host.pid()][..], &["buffer"]] {
        let found = stuck(&host, source);
        assert_eq!((&found["state"], &found["partial"]), (&json!("alive"), &json!([])));
        let threads = found["threads"].as_array().unwrap();
        let scopes = threads.iter().filter_map(|thread| thread["scopes"].get(0));
        let mut indices: Vec<u32> = scopes
            .inspect(|scope| assert_eq!(scope["arguments"]["state"], "waiting"))
            .map(|scope| scope["arguments"]["index"].as_str().unwrap().parse().unwrap())
            .collect();
        indices.sort();
        assert!(threads.len() == 201 && indices.into_iter().eq(0..200));

        let [starved, request] = [0, 1].map(|at| &found["slices"][at]);
        let age = |slice: &Value, key: &str| slice[key].as_u64().unwrap();
        assert!(age(starved, "since_wake_ns") < age(starved, "since_poll_ns"));
        assert!(age(request, "since_poll_ns") <= age(request, "open_ns"));
        assert_eq!(
            (&request["wakes_recorded"], &request["since_wake_ns"]),
            (&json!(false), &Value::Null)
        );
        let group = &found["groups"][1];
        assert_eq!((&group["count"], &group["path"]), (&json!(1200), &json!(["request", "query"])));

        let shown = |more: &[&str]| text(&host.run(&[&["stuck"], source, more].concat()).stdout);
        let (grouped, all) = (shown(&[]), shown(&["--all"]));
        assert!(grouped.contains("1,200 x request > query, open for "), "{grouped}");
        assert!(grouped.contains(" ago and not polled since)") && grouped.contains("  id=0\n"));
        assert_eq!([grouped, all].map(|text| text.matches(" query (task").count()), [1, 1200]);
    }
}

#[test]
fn a_buffer_that_lacks_room_says_so_and_the_process_knows_all() {
    let host = Host::start(&["crowd", "0", "12000"], Some("4M"));
    let whole = stuck(&host, &["--pid", &host.pid()]);
    assert_eq!((&whole["groups"][1]["count"], &whole["partial"]), (&json!(12_000), &json!([])));

    let part = stuck(&host, &["buffer"]);
    let shown = part["groups"][1]["count"].as_u64().unwrap();
    let why = format!("up to {} open slices are missing", 2 * (12_000 - shown));
    assert!(
        shown > 100 && part["partial"][0].as_str().unwrap().starts_with(&why),
        "{}",
        part["partial"]
    );
    assert!(text(&host.run(&["stuck", "buffer"]).stderr).contains(&format!("partial: {why}")));
}

#[test]
fn a_late_start_a_filter_and_a_limit_on_threads_are_all_named() {
    let turn = Turn::take();
    let _unseen = trace_span!("early", "before the session");
    let builder = Session::builder().shared_memory(turn.path("buffer"), 1 << 20).max_threads(1);
    let session = builder.categories("-quiet").start().unwrap();
    let _spans = (trace_span!("quiet", "filtered"), trace_span!("t", "seen"));
    std::thread::spawn(|| drop(trace_span!("t", "no ring"))).join().unwrap();
    let says = |words: [&str; 2]| {
        let warnings = text(&run(&[&"stuck", &turn.path("buffer")]).stderr);
        warnings.lines().any(|line| words.iter().all(|word| line.contains(word)))
    };
    eventually("the filter is named", || says(["these categories are off", "quiet"]));
    assert!(says(["began before the session", "early"]) && says(["got no ring", "max_threads"]));
    session.finish().unwrap();
}
