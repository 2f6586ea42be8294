//! axum, rayon and two libraries, each under one session.

mod common;

use std::time::Instant;

use common::*;
use solco::Session;
use solco_ecosystem::service::Exchange;
use solco_ecosystem::{primes, service};
use solco_test_support::{CLOCK_SLACK, assert_between, boot_nanos, rounds};

#[test]
#[ignore = "needs the trace processor"]
fn each_request_has_one_bar_that_matches_its_client() {
    let (requests_each, mut exchanges) = (rounds(25, 250), Vec::new());
    let before = boot_nanos();
    let (epoch, after) = (Instant::now(), boot_nanos());
    // The clients would log each byte that they read.
    let builder = Session::builder().categories("-ureq*");
    let mut trace = record_with(builder, || exchanges = service::serve_a_load(requests_each));
    let since_epoch = |time: Instant| (time - epoch).as_nanos() as i64;

    let bars: Vec<(String, i64, i64, u32)> = trace.rows(&format!(
        "select {} as uri, ts, dur, (select count(*) from slice where parent_id = bar.id) as n
         from slice as bar where name = 'request' and {IS_BAR} order by length(uri), uri",
        argument("uri")
    ));
    assert_eq!(bars.len() as u64, service::CLIENTS * requests_each);
    for (index, (uri, start, duration, queries)) in bars.into_iter().enumerate() {
        let Exchange { ref path, sent, answered, delay } = exchanges[index];
        assert_eq!((&uri, queries), (path, 2));
        let for_the_client = (before + since_epoch(sent), after + since_epoch(answered));
        assert_between(start, for_the_client);
        assert_between(start + delay.as_nanos() as i64, for_the_client);
        assert!(duration + CLOCK_SLACK >= delay.as_nanos() as i64, "{uri}");
        // The server may drop a response after the client has read it, but not after it has
        // answered the connection's next request.
        if !(index as u64 + 1).is_multiple_of(requests_each) {
            let next_answer = after + since_epoch(exchanges[index + 1].answered);
            assert_between(start + duration, (start, next_answer));
        }
    }

    let pages =
        format!("{THREAD_SLICES} where name = 'render' and thread glob 'tokio*' and depth = 1");
    assert_eq!(
        trace.count(&format!("{pages} and {} > 0", argument("bytes"))),
        exchanges.len() as u64
    );
    assert_eq!(trace.count("slice where dur < 0"), 0);
}

#[test]
#[ignore = "needs the trace processor"]
fn each_rayon_block_is_on_the_worker_that_ran_it() {
    let mut blocks = Vec::new();
    let mut trace = record(|| blocks = primes::count_primes(40));
    let slices: Vec<(usize, String)> = trace.rows(&format!(
        "select {} as primes, thread from {THREAD_SLICES} where name = 'block' order by {}",
        argument("primes"),
        argument("index")
    ));
    assert_eq!(slices, blocks.into_iter().map(|it| (it.primes, it.worker)).collect::<Vec<_>>());
    assert_eq!(trace.count("slice"), 41);
}

#[test]
#[ignore = "needs the trace processor"]
fn one_filter_governs_two_libraries() {
    let traced = |filter: &str| {
        let round_trip = || assert_eq!(decoder::decode(&encoder::encode(b"aaa")), b"aaa");
        record_with(Session::builder().categories(filter), round_trip).tree("true")
    };
    assert_eq!(traced("*"), ["encode", "  shorten", "decode", "  expand"]);
    assert_eq!(traced("codec"), ["encode", "decode"]);
    assert_eq!(traced("-codec"), ["shorten", "expand"]);
    assert_eq!(traced("codec, decoder.*"), ["encode", "decode", "  expand"]);
}
