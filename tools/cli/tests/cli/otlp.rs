//! `solco export --format otlp`, to files and to a receiver that the tests run.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::process::Output;

use serde_json::Value;
use solco::prelude::*;
use solco_format::wire::all;
use solco_test_support::Turn;
use solco_test_support::protobuf::{bytes, number};
use tiny_http::{Header, Response, Server};

use crate::services::{self, TRACE_ID};
use crate::{recorded, solco, text};

fn attribute<'a>(holder: &'a Value, key: &str) -> &'a Value {
    &holder["attributes"].as_array().unwrap().iter().find(|it| it["key"] == key).unwrap()["value"]
}

/// Each span with the name of its service.
fn export(trace: &Path, options: &[&str]) -> Vec<(String, Value)> {
    let out = trace.with_extension("jsonl");
    let output = solco()
        .arg("export")
        .arg(trace)
        .args(["--format", "otlp", "-o"])
        .arg(&out)
        .args(options)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut spans = Vec::new();
    for line in std::fs::read_to_string(out).unwrap().lines() {
        for resource in
            serde_json::from_str::<Value>(line).unwrap()["resourceSpans"].as_array().unwrap()
        {
            let service =
                attribute(&resource["resource"], "service.name")["stringValue"].as_str().unwrap();
            spans.extend(
                resource["scopeSpans"][0]["spans"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| (service.to_owned(), it.clone())),
            );
        }
    }
    spans
}

#[test]
fn a_slow_request_is_one_tree_across_its_services() {
    let folder = tempfile::tempdir().unwrap();
    let trace = services::record(folder.path());
    let all = export(&trace, &[]);
    assert_eq!(all.iter().filter(|it| it.1["name"] == "request").count(), 24);
    let chosen = export(&trace, &["--name", "query", "--min-duration", "79ms"]);
    assert!(chosen.len() < all.len());
    let spans: BTreeMap<_, _> = chosen
        .iter()
        .filter(|it| it.1["traceId"] == TRACE_ID)
        .map(|it| (it.1["spanId"].as_str().unwrap(), it))
        .collect();
    let query = spans.values().find(|it| it.1["name"] == "query").unwrap();
    let line: Vec<_> =
        std::iter::successors(Some(query), |it| spans.get(it.1["parentSpanId"].as_str().unwrap()))
            .collect();
    let names: Vec<_> = line
        .iter()
        .map(|(service, span)| {
            format!("{service} {} {}", span["name"].as_str().unwrap(), span["kind"])
        })
        .collect();
    assert_eq!(
        names,
        [
            "db query 1",
            "db request 2",
            "prices call 3",
            "prices request 2",
            "shop call 3",
            "shop request 2"
        ]
    );
    assert_eq!(line[5].1["parentSpanId"], "00f067aa0ba902b7");
    assert_eq!(attribute(&query.1, "item")["intValue"], "3");
    let start: u64 = query.1["startTimeUnixNano"].as_str().unwrap().parse().unwrap();
    assert!(
        std::time::UNIX_EPOCH.elapsed().unwrap().as_secs().abs_diff(start / 1_000_000_000) < 600
    );
}

#[test]
fn flows_are_links_and_instants_are_events_and_each_context_has_a_span() {
    let (turn, mut sent) = (Turn::take(), Vec::new());
    let trace = recorded(&turn, "trace", Session::builder(), || {
        let flow = Flow::new();
        {
            trace_event!("t", "produce"; flow = flow);
            sent.extend([(); 2].map(|()| solco::TraceContext::current().to_string()));
        }
        trace_event!("t", "consume"; flow_end = flow);
        trace_instant!("t", "halfway", ratio = 0.5);
    });
    let spans = export(&trace, &[]);
    let named = |name: &str| &spans.iter().find(|it| it.1["name"] == name).unwrap().1;
    let header = |span: &Value| {
        format!("00-{}-{}-01", span["traceId"].as_str().unwrap(), span["spanId"].as_str().unwrap())
    };
    assert_eq!([header(named("produce")), header(named("send context"))], sent[..]);
    assert_eq!(header(&named("consume")["links"][0]), sent[0]);
    assert_ne!(named("consume")["traceId"], named("produce")["traceId"]);
    assert_eq!(attribute(&named("consume")["events"][0], "ratio")["doubleValue"], 0.5);
}

/// Answers with each status and body in turn. Returns each request's path, header `x-key` and number of spans.
fn send(
    trace: &Path,
    variables: &[(&str, &str)],
    answers: &[(u16, Vec<u8>)],
) -> (Output, Vec<String>) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let mut command = solco();
    command
        .env_clear()
        .arg("export")
        .arg(trace)
        .args(["--format", "otlp"])
        .envs(variables.iter().copied());
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}/base/", server.server_addr()));
    std::thread::scope(|threads| {
        let receiver = threads.spawn(|| {
            let answer = |(mut request, (status, reply)): (tiny_http::Request, &(u16, Vec<u8>))| {
                let header = |name| {
                    request
                        .headers()
                        .iter()
                        .find(|it| it.field.equiv(name))
                        .map(|it| it.value.to_string())
                };
                let (key, is_gzip, mut body) = (
                    header("x-key").unwrap_or_default(),
                    header("content-encoding").is_some(),
                    Vec::new(),
                );
                match is_gzip {
                    true => flate2::read::GzDecoder::new(request.as_reader())
                        .read_to_end(&mut body)
                        .unwrap(),
                    false => request.as_reader().read_to_end(&mut body).unwrap(),
                };
                let spans = all(&body, 1)
                    .flat_map(|it| all(it.body, 2))
                    .flat_map(|it| all(it.body, 2))
                    .count();
                let seen = format!("{} {key} {spans}", request.url());
                let later = Header::from_bytes("Retry-After", "0").unwrap();
                request
                    .respond(
                        Response::from_data(reply.clone())
                            .with_status_code(*status)
                            .with_header(later),
                    )
                    .unwrap();
                seen
            };
            server.incoming_requests().zip(answers.iter().cycle()).map(answer).collect()
        });
        let output = command.output().unwrap();
        server.unblock();
        (output, receiver.join().unwrap())
    })
}

#[test]
fn batches_are_retried_only_when_the_receiver_allows_it() {
    let turn = Turn::take();
    let trace = recorded(&turn, "trace", Session::builder(), || {
        (0..600).for_each(|_| drop(trace_scope!("t", "work")))
    });
    let variables = [
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=general"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-key = a%2Cb"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
    ];
    let (output, seen) = send(&trace, &variables, &[(503, vec![]), (200, vec![]), (200, vec![])]);
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        seen,
        ["/base/v1/traces a,b 512", "/base/v1/traces a,b 512", "/base/v1/traces a,b 88"]
    );

    let partly = bytes(1, [number(1, 5), bytes(2, "too old")].concat());
    let failures = [
        (&[][..], (200, partly), Some(2), "rejected 10 of the 600 spans"),
        (&[], (400, bytes(2, "bad span")), Some(1), "400 Bad Request bad span"),
        (&[("OTEL_EXPORTER_OTLP_TIMEOUT", "100")], (429, vec![]), None, "within 100ms"),
        (
            &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")],
            (200, vec![]),
            Some(0),
            "only http/protobuf and http/json",
        ),
    ];
    for (variables, answer, requests, cause) in failures {
        let (output, seen) = send(&trace, variables, &[answer]);
        assert!(
            output.status.code() == Some(1) && text(&output.stderr).contains(cause),
            "{output:?}"
        );
        assert!(requests.is_none_or(|count| count == seen.len()), "{seen:?}");
    }
}
