//! `solco export --format otlp`.

mod endpoint;
mod messages;
mod spans;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use endpoint::{Endpoint, pairs, variable};
use messages::{ExportRequest, KeyValue, Resource, ResourceSpans, Scope, ScopeSpans, Span};
use prost::Message;
use solco_format::hash::{hash, mix};
use solco_read::Value;
use spans::{Spans, Survey};

use super::Options;
use crate::input::Input;
use crate::output::Output;
use crate::terminal::{counted, say};

/// Receivers often refuse more than 4 MiB, and JSON takes about three times the room.
const MAX_BATCH_BYTES: usize = 1 << 20;

enum Destination<'a> {
    /// Requests that follow each other are one request.
    Protobuf(Output<'a>),
    JsonLines(Output<'a>),
    Endpoint(Box<Endpoint>),
}

struct Batches<'a> {
    destination: Destination<'a>,
    max_spans: usize,
    /// By pid: the name and the pid that the process had.
    processes: BTreeMap<u32, (String, u32)>,
    /// From the variables.
    resource: Vec<(String, String)>,
    spans: BTreeMap<u32, Vec<Span>>,
    count: usize,
    bytes: usize,
    sent: u64,
}

impl Batches<'_> {
    fn resource_of(&self, pid: u32) -> Resource {
        let (name, pid) =
            self.processes.get(&pid).cloned().unwrap_or(("unknown_service".to_owned(), pid));
        let mut all = BTreeMap::from([("service.name", &*name)]);
        // One name would make one service of several.
        let is_meant = |(key, _): &&(String, String)| {
            key != "service.name" || self.processes.values().all(|it| it.0 == name)
        };
        all.extend(self.resource.iter().filter(is_meant).map(|(key, value)| (&**key, &**value)));
        let attributes = all.into_iter().map(|(key, text)| KeyValue::text(key, text));
        Resource {
            attributes: attributes
                .chain([KeyValue::new("process.pid", &Value::Unsigned(pid.into()))])
                .collect(),
        }
    }

    fn add(&mut self, pid: u32, span: Span) -> Result<()> {
        (self.count, self.bytes) = (self.count + 1, self.bytes + span.encoded_len());
        self.spans.entry(pid).or_default().push(span);
        if self.count >= self.max_spans || self.bytes >= MAX_BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        let scope =
            || Scope { name: "solco".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() };
        let spans = std::mem::take(&mut self.spans).into_iter();
        let of_process = |(pid, spans)| ResourceSpans {
            resource: self.resource_of(pid),
            scope_spans: vec![ScopeSpans { scope: scope(), spans }],
        };
        let batch = ExportRequest { resource_spans: spans.map(of_process).collect() };
        match &mut self.destination {
            _ if self.count == 0 => {}
            Destination::Protobuf(output) => output.write(&batch.encode_to_vec())?,
            Destination::JsonLines(output) => {
                output.write((serde_json::to_string(&batch)? + "\n").as_bytes())?
            }
            Destination::Endpoint(endpoint) => {
                endpoint
                    .send(&batch)
                    .with_context(|| format!("{} had been sent", counted(self.sent, "span")))?;
            }
        }
        (self.sent, self.count, self.bytes) = (self.sent + self.count as u64, 0, 0);
        Ok(())
    }
}

fn destination(options: &Options) -> Result<Destination<'_>> {
    let Some(path) = &options.output else {
        return Ok(Destination::Endpoint(Endpoint::new(options.endpoint.as_deref())?.into()));
    };
    let output = Output::derived_from(std::slice::from_ref(&options.samples.trace), path)?;
    let is_json = path
        .extension()
        .is_some_and(|it| ["json", "jsonl"].iter().any(|json| it.eq_ignore_ascii_case(json)));
    Ok(if is_json { Destination::JsonLines(output) } else { Destination::Protobuf(output) })
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(
        !options.samples.chooses_measure(),
        "OTLP has slices and no samples, so it takes no --waits, --heap or --live"
    );
    let mut resource = pairs(
        &variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default(),
        "OTEL_RESOURCE_ATTRIBUTES",
    )?;
    resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
    let max_spans = variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").map_or(Ok(512), |it| it.parse());
    let max_spans =
        max_spans.context("OTEL_BSP_MAX_EXPORT_BATCH_SIZE must be a number of spans")?;
    let (destination, input) = (destination(options)?, Input::open(&options.samples.trace)?);

    let mut first = input.read()?;
    let unix_offset = first
        .reader
        .unix_offset()
        .with_context(|| format!("{:?} has no wall clock, which OTLP needs", input.path))?;
    let filter = options.samples.filter_for(first.reader.start_time())?;
    let least = options.min_duration.map(|it| it.as_nanos().try_into().unwrap_or(u64::MAX));
    let mut survey = Survey::new(
        (least.is_some() || !filter.has_all()).then_some((&filter, least.unwrap_or(0))),
    );
    first.reader.visit(&mut survey);
    let seed = first
        .reader
        .processes()
        .fold(mix(unix_offset, first.reader.start_time()), |seed, it| hash(seed, it.1.as_bytes()));
    let process = |(pid, title): (u32, &str)| {
        let (name, own) = title.rsplit_once(" (pid ").unwrap_or((title, ""));
        (pid, (name.to_owned(), own.trim_end_matches(')').parse().unwrap_or(pid)))
    };
    let processes = first.reader.processes().map(process).collect();
    drop(first);

    let mut batches = Batches {
        destination,
        max_spans,
        processes,
        resource,
        spans: BTreeMap::new(),
        count: 0,
        bytes: 0,
        sent: 0,
    };
    let (mut second, mut result) = (input.read()?, Ok(()));
    let take = |pid, span| {
        if result.is_ok() {
            result = batches.add(pid, span);
        }
    };
    second.reader.visit(&mut Spans::new(survey, seed, unix_offset, take));
    second.finish("");
    result.and_then(|()| batches.flush())?;
    let spans = counted(batches.sent, "span");
    match batches.destination {
        Destination::Protobuf(output) | Destination::JsonLines(output) => {
            let path = output.path();
            output.finish()?;
            say(format_args!("wrote {path:?}, with {spans}"));
        }
        Destination::Endpoint(endpoint) => {
            ensure!(
                endpoint.rejected == 0,
                "{} rejected {} of the {spans}",
                endpoint.title(),
                endpoint.rejected
            );
            say(format_args!("sent {spans} to {}", endpoint.title()));
        }
    }
    Ok(())
}
