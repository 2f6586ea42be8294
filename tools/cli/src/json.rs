//! What the commands' JSON has in common. Each command's own `json.rs` is the reference for its fields.
//!
//! Times are nanoseconds. A field that is not known is `null`, unless it says that it is left out.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use solco_read::{Slice, SliceDetails};

use crate::names::{name_of, nanos};

pub fn write(out: &mut impl Write, answer: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, answer)?;
    writeln!(out)
}

/// One call of a slice.
#[derive(Serialize)]
pub struct Call {
    name: String,
    category: String,
    /// The name of its thread, or of its other track.
    track: String,
    /// On the boot clock, as `ts` is in the viewer's SQL.
    start_ns: u64,
    /// `null` if it never ends.
    duration_ns: Option<u64>,
    /// Those that the program gave it, as texts.
    arguments: BTreeMap<String, String>,
}

impl Call {
    pub fn of(slice: &Slice) -> Self {
        let arguments = slice.users_arguments().into_iter();
        Self {
            name: name_of(slice).into_owned(),
            category: slice.category().to_owned(),
            track: slice.track().to_owned(),
            start_ns: slice.start(),
            duration_ns: nanos(slice),
            arguments: arguments.map(|(key, value)| (key.to_owned(), value.to_string())).collect(),
        }
    }
}
