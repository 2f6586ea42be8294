//! The fields of `solco explain --json`. Its times and counts are those of one call: the average one, or the one
//! that was chosen.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::account::Section;
use super::chain::{Link, Prediction};
use super::frames::bound_of;
use super::report::{Contrast, Line, Report, SECTIONS, Title};
use crate::json::Call;
use crate::names::name_of;

#[derive(Serialize)]
pub struct Answer<'a> {
    name: String,
    category: &'a str,
    /// How many calls ended.
    count: u64,
    /// How many did not. They count with their time so far.
    unfinished: u64,
    /// How many began inside another, and count as a part of that.
    nested: u64,
    duration_ns: u64,
    /// What took most of its time. `null` if the trace has nothing but its length.
    cause: Option<Cause<'a>>,
    /// In the order of time, with one part for each name. They add up to `duration_ns`.
    critical_path: Vec<Link>,
    /// Left out without `--what-if`.
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<Prediction>,
    /// How long its stages kept the GPU busy.
    gpu_ns: u64,
    allocated_bytes: Option<u64>,
    allocations: Option<u64>,
    /// For frames: how many have each verdict.
    bound_by: BTreeMap<&'static str, u64>,
    /// A list for each section, under the key that docs/answers.md gives it. The largest part comes first.
    #[serde(flatten)]
    sections: BTreeMap<&'static str, Vec<Part<'a>>>,
    /// The share of the trace's CPU time that the samples behind `functions` stand for.
    sample_coverage: Option<f64>,
    /// With `--percentile`, the call there.
    slowest: Call,
    median: Option<Call>,
    /// The parts in which those two differ most.
    differences: Vec<Difference<'a>>,
    /// What the trace cannot tell, each with the setting that would fill it in.
    missing: Vec<&'static str>,
    /// The shell's command that shows the slowest call.
    open: String,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Cause<'a> {
    /// For people to read.
    text: String,
    time_ns: u64,
    #[serde(flatten)]
    place: Option<Place<'a>>,
}

/// Only what is about a line has these. Without debug info, the file is empty and the line is 0.
#[derive(Serialize)]
struct Place<'a> {
    function: &'a str,
    file: &'a str,
    line: u32,
}

#[derive(Serialize)]
struct Part<'a> {
    name: &'a str,
    /// For a lock.
    holder: Option<&'a str>,
    /// Left out, except for an await.
    #[serde(skip_serializing_if = "Option::is_none")]
    woken_by: Option<&'a str>,
    #[serde(flatten)]
    place: Option<Place<'a>>,
    time_ns: u64,
    count: f64,
}

#[derive(Serialize)]
struct Difference<'a> {
    /// The key of its section.
    part: Option<&'static str>,
    name: &'a str,
    slowest_ns: u64,
    median_ns: u64,
}

impl<'a> Place<'a> {
    fn of(frame: &'a solco_read::Frame) -> Self {
        Self { function: &frame.function, file: &frame.file, line: frame.line }
    }
}

impl<'a> Part<'a> {
    fn of(Line { title: Title { section, name, place }, nanos, count, .. }: Line<'a>) -> Self {
        let group = name.group.as_deref();
        Self {
            name: &name.name,
            holder: group.filter(|_| section == Section::Lock),
            woken_by: group.and_then(|it| it.strip_prefix("woken by ")),
            place: place.map(Place::of),
            time_ns: nanos,
            count,
        }
    }
}

impl<'a> Difference<'a> {
    fn of(Contrast { title, slowest, median }: Contrast<'a>) -> Self {
        let part = SECTIONS.iter().find(|it| it.0 == title.section).map(|it| it.1);
        Self { part, name: &title.name.name, slowest_ns: slowest, median_ns: median }
    }
}

impl<'a> Answer<'a> {
    pub fn of(report: &Report<'a>, path: &Path, warnings: &'a [String]) -> Self {
        let (calls, slice) = (&report.findings.calls, &report.slowest.slice);
        let parts = |section| report.lines(section).into_iter().map(Part::of).collect();
        Self {
            name: name_of(slice).into_owned(),
            category: slice.category(),
            count: calls.ended(),
            unfinished: calls.unfinished,
            nested: calls.nested,
            duration_ns: report.nanos(),
            cause: report.cause().map(|it| Cause {
                text: it.sentence,
                time_ns: it.nanos,
                place: it.place.map(Place::of),
            }),
            critical_path: report.critical_path(),
            what_if: report.prediction(),
            gpu_ns: report.per_call(report.account.gpu_nanos),
            allocated_bytes: report.account.allocated.map(|(bytes, _)| report.per_call(bytes)),
            allocations: report.account.allocated.map(|(_, count)| report.per_call(count)),
            bound_by: match report.is_of_one() {
                true => bound_of(slice, &report.slowest.account)
                    .map(|bound| (bound.key(), 1))
                    .into_iter()
                    .collect(),
                false => calls.bounds.iter().map(|(bound, count)| (bound.key(), *count)).collect(),
            },
            sections: SECTIONS.iter().map(|(section, key, _)| (*key, parts(*section))).collect(),
            sample_coverage: report.findings.recorded.sample_coverage,
            slowest: Call::of(slice),
            median: calls.median().map(|it| Call::of(&it.slice)),
            differences: report.contrasts().into_iter().map(Difference::of).collect(),
            missing: report.missing(),
            open: report.open_command(path),
            warnings,
        }
    }
}
