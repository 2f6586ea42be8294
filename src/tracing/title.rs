//! Slices that are named after one of their fields, where the callsite's name says too little.

use std::fmt;

use tracing_core::Metadata;

use crate::record::field::Text;
use crate::record::layout::Tag;
use crate::record::scratch::Formatted;

/// The field whose value names a callsite's slices.
#[derive(Clone, Copy)]
pub(super) struct TitleField {
    pub index: usize,
    style: Style,
}

#[derive(Clone, Copy)]
enum Style {
    Whole,
    /// A path of one of bevy's systems, which all share a callsite.
    System,
    /// Some other path of bevy's, after the name of its `tracing` span.
    PathAfter(&'static str),
}

impl TitleField {
    pub fn of(metadata: &Metadata<'_>) -> Option<Self> {
        let field = |key, style| Some(Self { index: metadata.fields().field(key)?.index(), style });
        let name = metadata.name();
        if metadata.is_event() {
            let name_is_made_up = name.starts_with("event ") || name == "log event";
            field("message", Style::Whole).filter(|_| name_is_made_up)
        } else if metadata.target().starts_with("bevy_") {
            field("name", if name == "system" { Style::System } else { Style::PathAfter(name) })
        } else {
            field("otel.name", Style::Whole)
        }
    }

    /// Gives `keep` the `Name` field for `value`.
    #[inline(always)]
    pub fn with_name(self, value: Text<'_>, keep: impl FnOnce(Text<'_>)) {
        match self.style {
            Style::Whole => keep(Text { tag: Tag::Name, ..value }),
            Style::System => keep(shortened("", "", value).text()),
            Style::PathAfter(name) => keep(shortened(name, ": ", value).text()),
        }
    }
}

#[inline(never)]
fn shortened(name: &str, separator: &str, path: Text<'_>) -> Formatted {
    let path = WithoutModules(String::from_utf8_lossy(path.bytes));
    Formatted::new(Tag::Name, format_args!("{name}{separator}{path}"))
}

/// The viewer shows the start of a name, which in a full path is the same for a whole crate.
struct WithoutModules<T>(T);

impl<T: AsRef<str>> fmt::Display for WithoutModules<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_ref();
        while let Some((head, tail)) = rest.split_once("::") {
            let before = head.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
            // A closure has no name but its function's.
            let segment = head.strip_prefix(before).unwrap_or_default();
            if segment.starts_with(char::is_lowercase) && !tail.starts_with('{') {
                formatter.write_str(before)?;
            } else {
                write!(formatter, "{head}::")?;
            }
            rest = tail;
        }
        formatter.write_str(rest)
    }
}
