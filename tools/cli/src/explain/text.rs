//! The explanation for people.

use std::io::{self, Write};
use std::path::Path;

use super::account::Section;
use super::calls::Explained;
use super::chain::Link;
use super::frames::{bound_of, cpu_nanos};
use super::report::{Report, SECTIONS, Subject};
use crate::code::Sources;
use crate::input::coverage_in_words;
use crate::names::{arguments_of, name_of, titles};
use crate::table::{Table, WIDTH, shortened, wrapped};
use crate::terminal::{bytes, counted, number, printable, share, time};

const MAX_LINES: usize = 8;

pub fn write(out: &mut impl Write, report: &Report<'_>, path: &Path) -> io::Result<()> {
    if let Some(cause) = report.cause() {
        let quote =
            cause.place.map(|place| Sources::for_trace(path).quote(place)).unwrap_or_default();
        writeln!(out, "{}{quote}", wrapped("", &cause.sentence))?;
    }
    write!(out, "{}", introduction(report))?;
    write_prediction(out, report)?;
    if let links @ [_, _, ..] = &report.critical_path()[..] {
        write!(out, "\nCritical path, in the order of time\n{}", path_table(links))?;
    }
    for (section, _, heading) in SECTIONS {
        if let Some(table) = section_table(report, section) {
            write!(out, "\n{heading}\n{table}")?;
        }
    }
    if !report.lines(Section::Function).is_empty() {
        let coverage = coverage_in_words(report.findings.recorded.sample_coverage);
        write!(out, "{}", wrapped("  ", &format!("The trace's samples {coverage}.")))?;
    }
    if let Some((size, count)) = report.account.allocated {
        let count = number(count as f64 / report.account.calls.max(1) as f64);
        writeln!(out, "\nIt allocated {} in {count} allocations.", bytes(report.per_call(size)))?;
    }
    let slow = if matches!(report.subject, Subject::Percentile(_)) { "chosen" } else { "slowest" };
    if let Some(median) = report.findings.calls.median() {
        write!(out, "\nThe {slow} against the median\n{}", contrast_table(report, slow, median))?;
        for (which, call) in [(slow, report.slowest), ("median", median)] {
            if let arguments @ [_, ..] = arguments_of(&call.slice).as_bytes() {
                writeln!(
                    out,
                    "{}",
                    shortened(
                        &format!(
                            "  The {which} has {}",
                            printable(&String::from_utf8_lossy(arguments))
                        ),
                        WIDTH
                    )
                )?;
            }
        }
    }
    if let missing @ [_, ..] = &report.missing()[..] {
        writeln!(out, "\nThe trace does not tell")?;
        missing.iter().try_for_each(|what| write!(out, "  -{}", &wrapped("    ", what)[3..]))?;
    }
    let which =
        if report.findings.calls.durations.count > 1 { &format!("the {slow}") } else { "it" };
    writeln!(out, "\nTo see {which}:\n  {}", printable(&report.open_command(path)))
}

fn write_prediction(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    let Some(prediction) = report.prediction() else { return Ok(()) };
    let changes = report.findings.calls.choice.what_if.iter();
    let changes: Vec<_> = changes
        .map(|(name, factor)| format!("{name} took {}% of its time", number(100.0 * factor)))
        .collect();
    let limit = prediction
        .limited_by
        .map(|name| format!(" The largest part of that would be {name}."))
        .unwrap_or_default();
    let [new, old] = [prediction.time_ns, report.nanos()].map(time);
    let sentence =
        format!("If {}, the call would take {new} instead of {old}.{limit}", changes.join(" and "));
    write!(out, "\n{}{}", wrapped("", &sentence), path_table(&prediction.critical_path))?;
    if !prediction.caveats.is_empty() {
        writeln!(out, "The trace cannot fully support this prediction")?;
    }
    prediction.caveats.iter().try_for_each(|why| write!(out, "  -{}", &wrapped("    ", why)[3..]))
}

/// The small parts are added up in one.
fn path_table(links: &[Link]) -> Table {
    let (mut table, whole) = (Table::default(), links.iter().map(|it| it.time_ns).sum());
    let mut times: Vec<_> = links.iter().map(|it| it.time_ns).collect();
    times.sort_unstable_by(|one, other| other.cmp(one));
    let least = times.get(2 * MAX_LINES).map_or(0, |it| it + 1).max(whole / 200);
    let (shown, rest): (Vec<_>, Vec<_>) = links.iter().partition(|it| it.time_ns >= least);
    let mut add = |nanos, text: &str, note| {
        table.add_with_note(
            [format!("{:>8}", time(nanos)), format!("{:>4}", share(nanos, whole))],
            text,
            note,
        );
    };
    for link in shown {
        let is_mixed = link.waiting_ns > link.time_ns / 100 && !link.name.contains(": ");
        let note =
            is_mixed.then(|| format!("  ({} waiting)", share(link.waiting_ns, link.time_ns)));
        add(link.time_ns, &link.title(), note.unwrap_or_default());
    }
    if !rest.is_empty() {
        add(
            rest.iter().map(|it| it.time_ns).sum(),
            &format!("({} more)", rest.len()),
            String::new(),
        );
    }
    table
}

fn introduction(report: &Report<'_>) -> String {
    let (calls, slice) = (&report.findings.calls, &report.slowest.slice);
    let mut text =
        format!("{} ({}): {}", name_of(slice), slice.category(), counted(calls.ended(), "call"));
    if let [Some(p50), Some(p99), Some(max)] =
        [50, 99, 100].map(|it| calls.durations.percentile(it).map(time))
        && calls.durations.count > 1
    {
        text += &format!("; median {p50}, p99 {p99}, slowest {max}");
    }
    text.push('.');
    if calls.unfinished != 0 {
        let open_for = time(calls.longest_unfinished);
        text += &format!(" {} more had not ended, the oldest after {open_for}.", calls.unfinished);
    }
    if calls.nested != 0 {
        text += &format!(" {} more began inside these, and count as their parts.", calls.nested);
    }
    if calls.passed_over != 0 {
        text += &format!(" {} more do not match.", calls.passed_over);
    }
    let duration = time(report.nanos());
    let subject = match (report.subject, calls.durations.count) {
        (Subject::Average, _) => format!("This is the average call, which took {duration}."),
        _ if slice.duration().is_none() => {
            format!("This is the oldest, for its {duration} until the end of the trace.")
        }
        (Subject::Percentile(percent), _) => {
            format!("This is a call at p{percent}, which took {duration}.")
        }
        (_, 1) => format!("It took {duration}."),
        _ => format!("This is the slowest, which took {duration}."),
    };
    wrapped("", &text)
        + &wrapped("", &subject)
        + &verdict(report).iter().map(|it| wrapped("", it)).collect::<String>()
}

/// What bounded a frame.
fn verdict(report: &Report<'_>) -> Vec<String> {
    let (frame, calls) = (report.slowest, &report.findings.calls);
    let of_slowest = bound_of(&frame.slice, &frame.account).map(|bound| {
        let [cpu, gpu] =
            [cpu_nanos(&frame.account), frame.account.gpu_nanos].map(|it| share(it, frame.account.nanos));
        let which = if report.is_of_one() { "It" } else { "The slowest" };
        format!(
            "{which} was {}. Its GPU work took {gpu} of its time, and the slices of its busiest thread {cpu}.",
            bound.words()
        )
    });
    let of_all = calls.bounds.iter().filter(|_| !report.is_of_one());
    let of_all = of_all.map(|(bound, count)| {
        format!("{count} of {} frames: {}.", calls.durations.count, bound.words())
    });
    of_all.chain(of_slowest).collect()
}

fn section_table(report: &Report<'_>, section: Section) -> Option<Table> {
    let (lines, mut table) = (report.lines(section), Table::default());
    let (title, whole) = (titles(lines.iter().map(|it| it.title.name)), report.nanos());
    let (shown, rest) =
        lines.split_at(if lines.len() > MAX_LINES + 1 { MAX_LINES } else { lines.len() });
    let samples: f64 = lines.iter().map(|it| it.count).sum();
    let mut add = |nanos: u64, count: f64, text: &str| {
        let part = match section {
            Section::Function | Section::Line => format!("{:.0}%", 100.0 * count / samples),
            _ => share(nanos, whole),
        };
        let count = if count == 0.0 { String::new() } else { format!("{} x", number(count)) };
        table.add(
            [format!("{:>8}", time(nanos)), format!("{part:>4}"), format!("{count:>7}")],
            text,
        );
    };
    for line in shown {
        add(
            line.nanos,
            line.count,
            &line.title.with_place().unwrap_or_else(|| title(line.title.name)),
        );
    }
    if !rest.is_empty() {
        let nanos = rest.iter().fold(0, |sum: u64, it| sum.saturating_add(it.nanos));
        add(nanos, rest.iter().map(|it| it.count).sum(), &format!("({} more)", rest.len()));
    }
    (!lines.is_empty()).then_some(table)
}

fn contrast_table(report: &Report<'_>, slow: &str, median: &Explained) -> Table {
    let mut table = Table::new(&[slow, "median", "more", "part"]);
    let mut add = |slowest: u64, median: u64, show: fn(u64) -> String, text: &str| {
        let more = format!(
            "{}{}",
            if slowest < median { '-' } else { '+' },
            show(slowest.abs_diff(median))
        );
        table.add([show(slowest), show(median), more], text);
    };
    add(report.slowest.account.nanos, median.account.nanos, time, "the whole call");
    for it in report.contrasts().into_iter().take(MAX_LINES) {
        let name = it.title.name;
        let prefix = match it.title.section {
            Section::Child if !name.name.starts_with('(') => "child ",
            Section::Thread => "thread ",
            Section::Delegated => "delegated ",
            Section::Gpu => "GPU stage ",
            Section::Lock => "lock ",
            Section::Function => "function ",
            Section::Line => "line ",
            Section::Starved => "starved ",
            Section::Sleep | Section::DelegatedSleep if it.title.place.is_some() => "blocked in ",
            _ => "",
        };
        let text = it.title.with_place().unwrap_or_else(|| name.name.clone());
        add(it.slowest, it.median, time, &format!("{prefix}{text}"));
    }
    if let Some(((slowest, _), (median, _))) =
        report.slowest.account.allocated.zip(median.account.allocated).filter(|it| it.0 != it.1)
    {
        add(slowest, median, bytes, "allocated");
    }
    table
}
