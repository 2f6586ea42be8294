//! `solco stuck`.

mod groups;
mod headline;
mod json;
mod locks;

use std::io::{self, Write};

use anyhow::Result;
use groups::{group, is_idle, thread_groups};
use indicatif::HumanCount;
use solco_format::stuck::{NativeFrame, OpenSlice, Stuck, StuckThread, TaskActivity};

use crate::code::Sources;
use crate::table::wrapped;
use crate::terminal::{printable, say, time};

/// Deeper slices line up with this one, so that they stay on the screen.
const MAX_INDENT: usize = 20;
const MAX_NATIVE_FRAMES: usize = 8;
const MAX_VALUE_CHARACTERS: usize = 60;
/// Fewer are listed one by one, as the two sides of a deadlock should be.
const MIN_GROUP: usize = 4;
/// Every `tracing` span has these.
const LAYERS_KEYS: [&str; 2] = ["level", "span_id"];

fn indent(depth: usize) -> String {
    "  ".repeat(depth.min(MAX_INDENT))
}

fn activity(&TaskActivity { polled, woken, shows_wakes }: &TaskActivity) -> String {
    let ago = |verb, nanos| format!(", {verb} {} ago", time(nanos));
    let wake = match woken {
        Some(woken) if polled.is_none_or(|polled| woken < polled) => {
            ago("woken", woken) + " and not polled since"
        }
        Some(woken) => ago("woken", woken),
        None if shows_wakes => ", never woken".to_owned(),
        None => String::new(),
    };
    polled.map(|polled| ago("polled", polled)).unwrap_or_default() + &wake
}

fn arguments(slice: &OpenSlice) -> String {
    let is_layers = slice.arguments.iter().map(|it| it.key.as_str()).take(2).eq(LAYERS_KEYS);
    let each = slice.arguments.iter().skip(if is_layers { 2 } else { 0 }).map(|it| {
        let mut rest = it.value.chars();
        let start: String = rest.by_ref().take(MAX_VALUE_CHARACTERS).collect();
        format!("  {}={start}{}", it.key, if rest.next().is_some() { "…" } else { "" })
    });
    printable(&each.collect::<String>())
}

fn print_slice(out: &mut impl Write, slice: &OpenSlice, depth: usize, all: bool) -> io::Result<()> {
    let OpenSlice { name, file, line, nanos, task, inside, .. } = slice;
    let activity = slice.activity.as_ref().map(activity).unwrap_or_default();
    let task = task.map(|id| format!(" (task {id}{activity})")).unwrap_or_default();
    let (name, file, arguments) = (printable(name), printable(file), arguments(slice));
    writeln!(
        out,
        "{:>11}  {}{name}{task}  at {file}:{line}{arguments}",
        time(*nanos),
        indent(depth)
    )?;
    print_slices(out, inside, depth + 1, all)
}

fn print_slices(
    out: &mut impl Write,
    slices: &[OpenSlice],
    depth: usize,
    all: bool,
) -> io::Result<()> {
    if all || slices.len() < MIN_GROUP {
        return slices.iter().try_for_each(|slice| print_slice(out, slice, depth, all));
    }
    for group in group(slices) {
        let mut shown = group.members.as_slice();
        if let [oldest, .., newest] = shown
            && shown.len() >= MIN_GROUP
        {
            writeln!(
                out,
                "{:>11}  {}{} x {}, open for {} to {}; the oldest:",
                "",
                indent(depth),
                HumanCount(shown.len() as u64),
                printable(&group.path().join(" > ")),
                time(newest.nanos),
                time(oldest.nanos),
            )?;
            shown = &shown[..1];
        }
        shown.iter().try_for_each(|slice| print_slice(out, slice, depth, all))?;
    }
    Ok(())
}

/// Leaves out the frames of std and libc, except the one that the program called.
fn print_native(out: &mut impl Write, thread: &StuckThread, all: bool) -> io::Result<()> {
    if thread.is_running {
        return writeln!(out, "{:>11}", "running");
    }
    let called = thread.native.iter().position(|it| !it.is_plumbing).unwrap_or(0).saturating_sub(1);
    let shown =
        thread.native.iter().enumerate().filter(|(at, it)| all || *at == called || !it.is_plumbing);
    let shown: Vec<_> = shown.map(|(_, frame)| frame).collect();
    for (index, NativeFrame { function, file, line, .. }) in shown.iter().copied().enumerate() {
        if index == MAX_NATIVE_FRAMES && !all {
            return writeln!(
                out,
                "{:>11}  and {} more, which --all shows",
                "",
                shown.len() - index
            );
        }
        let place = if file.is_empty() { String::new() } else { format!("  at {file}:{line}") };
        let word = if index == 0 { "blocked in" } else { "from" };
        writeln!(out, "{word:>11}  {}", printable(&format!("{function}{place}")))?;
    }
    Ok(())
}

/// They are alike.
fn print_threads(out: &mut impl Write, threads: &[&StuckThread], all: bool) -> io::Result<()> {
    let mut shown = threads;
    if let [oldest, ..] = threads
        && !all
        && threads.len() >= if is_idle(oldest) { 2 } else { MIN_GROUP }
    {
        let mut names: Vec<_> = threads.iter().map(|it| printable(&it.name)).collect();
        names.sort();
        names.dedup();
        let (kind, more) =
            (if is_idle(oldest) { "idle " } else { "" }, if names.len() > 4 { ", …" } else { "" });
        write!(
            out,
            "\n{} {kind}threads that are alike ({}{more}); the oldest:",
            threads.len(),
            names[..names.len().min(4)].join(", ")
        )?;
        shown = &threads[..1];
    }
    for thread in shown {
        writeln!(out, "\nthread {} (tid {})", printable(&thread.name), thread.tid)?;
        if thread.scopes.is_empty() && thread.native.is_empty() {
            writeln!(out, "{:>11}  in no traced scope", "")?;
        }
        let mut scopes = thread.scopes.iter().enumerate();
        scopes.try_for_each(|(depth, scope)| print_slice(out, scope, depth, all))?;
        print_native(out, thread, all)?;
    }
    Ok(())
}

fn print_text(out: &mut impl Write, stuck: &Stuck, all: bool) -> io::Result<()> {
    if let Some((sentence, place)) = headline::headline(stuck) {
        writeln!(out, "{}{}", wrapped("", &sentence), Sources::default().quote(&place))?;
    }
    let state = match (stuck.is_alive, stuck.is_finished) {
        (true, _) => "is alive; times run until now",
        (false, true) => "finished its session; times run until then",
        (false, false) => "died while recording; times run until its last sign of life",
    };
    writeln!(out, "{} (pid {}) {state}.", printable(&stuck.process), stuck.pid)?;
    let (idle, busy): (Vec<_>, Vec<_>) =
        thread_groups(&stuck.threads).into_iter().partition(|it| is_idle(it[0]));
    busy.iter().try_for_each(|threads| print_threads(out, threads, all))?;
    if !stuck.others.is_empty() {
        writeln!(out, "\ntasks, spans and frames, oldest first")?;
    }
    print_slices(out, &stuck.others, 0, all)?;
    stuck.locks.iter().try_for_each(|picture| locks::print(out, picture, stuck.now))?;
    idle.iter().try_for_each(|threads| print_threads(out, threads, all))
}

pub fn print(stuck: &Stuck, all: bool, json: bool) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match json {
        true => writeln!(out, "{}", serde_json::to_string(&json::Answer::of(stuck))?)?,
        false => print_text(&mut out, stuck, all)?,
    }
    out.flush()?;
    stuck.partial.iter().for_each(|why| say(format_args!("warning: the answer is partial: {why}")));
    Ok(())
}
