//! `solco stuck`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use solco::__private::{Buffer, OpenSlice};

use crate::terminal::{printable, say, time};

/// Deeper slices line up with this one, so that they stay on the screen.
const MAX_INDENT: usize = 20;

fn print(out: &mut impl Write, slice: &OpenSlice, depth: usize) -> io::Result<()> {
    let OpenSlice { name, file, line, nanos, task, inside } = slice;
    let (indent, task) = (
        "  ".repeat(depth.min(MAX_INDENT)),
        task.map_or(String::new(), |id| format!(" (task {id})")),
    );
    writeln!(
        out,
        "{:>11}  {indent}{}{task}  at {}:{line}",
        time(*nanos),
        printable(name),
        printable(file)
    )?;
    inside.iter().try_for_each(|slice| print(out, slice, depth + 1))
}

pub fn run(buffer: &Path) -> Result<()> {
    let stuck = Buffer::open(buffer)?.stuck()?;
    let state = match (stuck.is_alive, stuck.is_finished) {
        (true, _) => "is alive; times run until now",
        (false, true) => "finished its session; times run until then",
        (false, false) => "died while recording; times run until its last sign of life",
    };
    let mut out = io::BufWriter::new(io::stdout().lock());
    writeln!(out, "{} (pid {}) {state}.", printable(&stuck.process), stuck.pid)?;
    for thread in &stuck.threads {
        writeln!(out, "\nthread {} (tid {})", printable(&thread.name), thread.tid)?;
        if thread.scopes.is_empty() {
            writeln!(out, "{:>11}  in no traced scope", "")?;
        }
        thread
            .scopes
            .iter()
            .enumerate()
            .try_for_each(|(depth, scope)| print(&mut out, scope, depth))?;
    }
    if !stuck.others.is_empty() {
        writeln!(out, "\ntasks, spans and frames, oldest first")?;
        stuck.others.iter().try_for_each(|slice| print(&mut out, slice, 0))?;
    }
    out.flush()?;
    if stuck.not_kept != 0 {
        say(format_args!(
            "warning: up to {} open slices are missing, for lack of room: use a larger buffer",
            stuck.not_kept
        ));
    }
    Ok(())
}
