//! Places in a program, as the commands show them.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::SystemTime;

use solco_format::vocabulary::key;
use solco_read::{Frame, Slice, SliceDetails, Value};

use crate::terminal::printable;

const MAX_SOURCE_BYTES: u64 = 16 << 20;
const MAX_STACK_TEXTS: usize = 1 << 14;

/// Without the generic arguments that an inlined function's short name has.
pub fn function_of(frame: &Frame) -> &str {
    match frame.function.split_once('<') {
        Some((name, _))
            if !name.is_empty() && !name.contains(':') && frame.file.ends_with(".rs") =>
        {
            name
        }
        _ => &frame.function,
    }
}

/// What a function, its closures and its inlined copies have in common.
pub fn base_name(function: &str) -> &str {
    function.trim_end_matches("::{{closure}}").rsplit("::").next().unwrap_or(function)
}

/// A path from the working folder if it lies there, and a library's from that library's folder.
pub fn short_path(file: &str) -> &str {
    let here = std::env::current_dir().unwrap_or_default();
    let of_library = || {
        let (_, rest) = file.split_once("/registry/src/").or(file.split_once("/rustc/"))?;
        Some(rest.split_once('/')?.1)
    };
    let inside =
        || Path::new(file).strip_prefix(&here).ok().filter(|_| here.parent().is_some())?.to_str();
    of_library().or_else(inside).unwrap_or(file)
}

/// `FUNCTION at FILE:LINE`, as far as those are known. It has only the file's name, so that it fits a table.
pub fn place_of(frame: &Frame) -> String {
    match frame.line {
        0 => function_of(frame).to_owned(),
        line => format!(
            "{} at {}:{line}",
            function_of(frame),
            frame.file.rsplit('/').next().unwrap_or_default()
        ),
    }
}

/// The source files that a trace names.
#[derive(Default)]
pub struct Sources {
    recorded: Option<SystemTime>,
    files: HashMap<String, Result<String, &'static str>>,
}

impl Sources {
    pub fn for_trace(trace: &Path) -> Self {
        Self { recorded: trace.metadata().and_then(|it| it.modified()).ok(), files: HashMap::new() }
    }

    /// The text of a line, or why there is none.
    pub fn text(&mut self, file: &str, line: u32) -> Result<String, &'static str> {
        let read = || {
            let found = std::fs::metadata(file)
                .ok()
                .filter(|it| it.is_file() && it.len() <= MAX_SOURCE_BYTES);
            let found = found.ok_or("its source is not here")?;
            if self.recorded.is_some() && found.modified().ok() > self.recorded {
                return Err("its source has changed since");
            }
            std::fs::read_to_string(file).map_err(|_| "its source cannot be read")
        };
        let source = self
            .files
            .entry(file.to_owned())
            .or_insert_with(read)
            .as_deref()
            .map_err(|why| *why)?;
        let text = source.lines().nth((line as usize).wrapping_sub(1));
        text.map(|it| it.trim().to_owned()).ok_or("it has no line")
    }

    /// What follows a sentence about `frame`: its file and line, which a terminal can open, and their text.
    pub fn quote(&mut self, frame: &Frame) -> String {
        if frame.line == 0 {
            return String::new();
        }
        let text =
            self.text(&frame.file, frame.line).map(|text| crate::table::shortened(&text, 90));
        let text = text.map(|text| format!("      {}\n", printable(&text))).unwrap_or_default();
        format!("  at {}:{}\n{text}", printable(short_path(&frame.file)), frame.line)
    }
}

/// The stacks that waits and awaits have as an argument.
#[derive(Default)]
pub struct StackTexts(foldhash::HashMap<String, Rc<[Frame]>>);

impl StackTexts {
    pub fn of(&mut self, slice: &Slice) -> Rc<[Frame]> {
        let text = slice.argument(key::STACK).and_then(Value::as_str).unwrap_or_default();
        if let Some(known) = self.0.get(text) {
            return Rc::clone(known);
        }
        if self.0.len() >= MAX_STACK_TEXTS {
            self.0.clear();
        }
        Rc::clone(self.0.entry(text.to_owned()).or_insert(text.lines().map(Frame::parse).collect()))
    }
}

/// The time that a sample of a wait, or an await, stands for.
pub fn sampled_nanos(slice: &Slice) -> u64 {
    slice.argument(key::SAMPLED).and_then(Value::as_u64).or(slice.nanos_so_far()).unwrap_or(0)
}
