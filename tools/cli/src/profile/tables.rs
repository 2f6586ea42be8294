//! What a profile says about functions and lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Serialize;
use solco_format::code::culprit;
use solco_read::Frame;

use super::samples::Profile;

/// A function, or one of its lines.
#[derive(Clone, Copy, Serialize)]
pub struct Row<'a> {
    pub function: &'a str,
    /// Empty without debug info.
    pub file: &'a str,
    /// 0 for a whole function.
    pub line: u32,
    /// That of the samples in which it is innermost, in the profile's unit.
    #[serde(rename = "self")]
    pub own: u64,
    /// That of the samples which have it anywhere.
    pub total: u64,
}

/// A function's name and file, and a line or 0.
type Place<'a> = (&'a str, &'a str, u32);

fn line_of(frame: &Frame) -> Place<'_> {
    (&frame.function, &frame.file, frame.line)
}

/// A short name is an inlined function's, which only its file tells from others.
fn function_of(frame: &Frame) -> Place<'_> {
    (&frame.function, if frame.function.contains("::") { "" } else { &frame.file }, 0)
}

impl Profile {
    pub fn total(&self) -> u64 {
        self.stacks.values().fold(0, |sum, it| sum.saturating_add(it.value))
    }

    /// `choose` gives the places that a stack counts for, each with whether it is that place's own.
    fn rows<'a>(&'a self, choose: impl Fn(&[&'a Frame]) -> Vec<(Place<'a>, bool)>) -> Vec<Row<'a>> {
        let mut rows = BTreeMap::new();
        for (key, weight) in &self.stacks {
            let stack: Vec<_> =
                key.frames.iter().map(|index| &self.frames[*index as usize]).collect();
            let mut places = choose(&stack);
            // A recursive function counts once.
            places.sort_by_key(|(place, is_own)| (*place, !is_own));
            places.dedup_by_key(|(place, _)| *place);
            for (place @ (function, file, line), is_own) in places {
                let row =
                    rows.entry(place).or_insert(Row { function, file, line, own: 0, total: 0 });
                row.total = row.total.saturating_add(weight.value);
                row.own = row.own.saturating_add(if is_own { weight.value } else { 0 });
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by_key(|row| Reverse(row.total));
        rows
    }

    /// The one with the most of its own first.
    pub fn functions(&self) -> Vec<Row<'_>> {
        let mut rows = self.rows(|stack| {
            stack.iter().enumerate().map(|(at, it)| (function_of(it), at == 0)).collect()
        });
        // Of those with nothing of their own, the runtime's say least.
        rows.sort_by_cached_key(|row| {
            let frame =
                Frame { function: row.function.to_owned(), file: row.file.to_owned(), line: 1 };
            (Reverse(row.own), !frame.is_own())
        });
        rows
    }

    /// Each sample counts for the innermost line of the program's own source.
    pub fn own_lines(&self) -> Vec<Row<'_>> {
        self.rows(|stack| {
            let frame = culprit(stack.iter().copied());
            frame.map(|it| (line_of(it), std::ptr::eq(it, stack[0]))).into_iter().collect()
        })
    }

    pub fn lines_of(&self, function: &str) -> Vec<Row<'_>> {
        self.rows(|stack| {
            let frames = stack.iter().enumerate().filter(|(_, it)| it.function == function);
            frames.map(|(at, it)| (line_of(it), at == 0)).collect()
        })
    }

    /// The lines that call it. What they have as their own is what the function had.
    pub fn callers_of(&self, function: &str) -> Vec<Row<'_>> {
        self.rows(|stack| {
            let calls = stack
                .windows(2)
                .filter(|it| it[0].function == function && it[1].function != function);
            calls.map(|it| (line_of(it[1]), stack[0].function == function)).collect()
        })
    }

    /// The function that `typed` is the name of, or the end or a part of it.
    pub fn find_function(&self, typed: &str) -> Result<&str> {
        let (typed, functions) = (typed.trim(), self.functions());
        let (ending, lower) = (format!("::{typed}"), typed.to_lowercase());
        // Debug info has only the last part of an inlined function's name.
        let is_inlined = |name: &str| typed.ends_with(&format!("::{name}"));
        let tests: [&dyn Fn(&str) -> bool; 4] =
            [&|name| name == typed, &|name| name.ends_with(&ending), &is_inlined, &|name| {
                name.to_lowercase().contains(&lower)
            }];
        for test in tests {
            let mut names: Vec<_> =
                functions.iter().map(|it| it.function).filter(|it| test(it)).collect();
            let mut seen = std::collections::HashSet::new();
            names.retain(|name| seen.insert(*name));
            match names[..] {
                [] => {}
                [only] => return Ok(only),
                _ => bail!(
                    "{typed:?} could be any of {} functions, such as {:?}",
                    names.len(),
                    &names[..names.len().min(5)]
                ),
            }
        }
        bail!("no sample has a function named {typed:?}: `solco profile` lists the hottest")
    }
}
