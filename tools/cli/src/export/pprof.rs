//! A profile in pprof's format, which is a gzipped `perftools.profiles.Profile`.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;

use crate::profile::samples::{Measure, Profile};

/// Each `i64` but a value or a line is an index into `strings`.
#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// From the innermost out.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
}

pub fn encode(profile: &Profile) -> io::Result<Vec<u8>> {
    let (mut pprof, mut indices, mut strings) = (Pprof::default(), HashMap::default(), Vec::new());
    let mut string = |text: &str| -> i64 {
        *indices.entry(text.to_owned()).or_insert_with(|| {
            strings.push(text.to_owned());
            strings.len() as i64 - 1
        })
    };
    // The format wants this first.
    string("");
    // Tools show the last by default.
    let types: &[_] = match profile.measure {
        Measure::Cpu if profile.lacks_rate => &[("samples", "count")],
        Measure::Cpu => &[("samples", "count"), ("cpu", "nanoseconds")],
        Measure::Waits => &[("samples", "count"), ("delay", "nanoseconds")],
        Measure::Allocated => &[("alloc_objects", "count"), ("alloc_space", "bytes")],
        Measure::Live => &[("inuse_space", "bytes")],
    };
    pprof.sample_types.extend(
        types.iter().map(|(kind, unit)| ValueType { kind: string(kind), unit: string(unit) }),
    );
    let mut functions = HashMap::default();
    for (id, frame) in (1..).zip(&profile.frames) {
        let (name, file) = (string(&frame.function), string(&frame.file));
        let function = *functions.entry((name, file)).or_insert_with(|| {
            pprof.functions.push(Function { id, name, file });
            id
        });
        pprof
            .locations
            .push(Location { id, lines: vec![Line { function, line: frame.line.into() }] });
    }
    for (key, weight) in &profile.stacks {
        let values = [weight.count, weight.value].map(|it| it.try_into().unwrap_or(i64::MAX));
        let labels = [("slice", &key.slice), ("thread", &key.thread)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        pprof.samples.push(Sample {
            locations: key.frames.iter().map(|index| u64::from(*index) + 1).collect(),
            values: values[values.len() - types.len()..].to_vec(),
            labels: labels
                .map(|(key, text)| Label { key: string(key), text: string(text) })
                .collect(),
        });
    }
    pprof.comments.extend(profile.warnings.iter().map(|warning| string(warning)));
    pprof.strings = strings;
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(&pprof.encode_to_vec())?;
    gzip.finish()
}
