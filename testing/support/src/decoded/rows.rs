//! What a decoded trace is made of.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// A slice or an instant.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// Its name.
    pub name: String,
    /// Its categories, joined by commas.
    pub category: String,
    /// In boot nanoseconds.
    pub start: i64,
    /// `None` if it is unfinished. An instant ends when it starts.
    pub end: Option<i64>,
    /// How many slices of its track it is inside.
    pub depth: usize,
    /// The innermost of those, as an index into `Decoded::slices`.
    pub parent: Option<usize>,
    /// What it lies on.
    pub track: Arc<Track>,
    /// Those of its begin and of its end, under the keys that the viewer shows.
    pub arguments: Vec<(String, Value)>,
    /// Where in the code it was recorded.
    pub source: Option<Source>,
    /// The ids of the flows that pass through it or end in it.
    pub flow_ids: Vec<u64>,
}

impl Slice {
    /// Whether it has an end.
    pub fn is_finished(&self) -> bool {
        self.end.is_some()
    }

    /// In nanoseconds. It must be finished.
    #[track_caller]
    pub fn duration(&self) -> i64 {
        let Some(end) = self.end else { panic!("{:?} is unfinished", self.name) };
        end - self.start
    }

    /// Whether it lies on a thread's track.
    pub fn is_on_thread(&self) -> bool {
        self.track.thread.is_some()
    }

    /// The thread on whose track it must lie.
    #[track_caller]
    pub fn thread(&self) -> &Thread {
        let Some(thread) = &self.track.thread else { panic!("{:?} is on no thread", self.name) };
        thread
    }

    /// The argument `key`, if it has one.
    pub fn argument(&self, key: &str) -> Option<&Value> {
        self.arguments.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The argument `key`, which must be a whole number that is not negative.
    #[track_caller]
    pub fn number(&self, key: &str) -> u64 {
        match self.argument(key) {
            Some(Value::Unsigned(number)) => *number,
            Some(Value::Signed(number @ 0..)) => *number as u64,
            other => panic!("the argument {key:?} of {:?} is {other:?}", self.name),
        }
    }

    /// The argument `key`, which must be text.
    #[track_caller]
    pub fn text(&self, key: &str) -> &str {
        match self.argument(key) {
            Some(Value::Text(text)) => text,
            other => panic!("the argument {key:?} of {:?} is {other:?}", self.name),
        }
    }

    /// Its arguments as sorted `key=value`, with each item of a list as `key[0]=value`.
    pub fn shown_arguments(&self) -> Vec<String> {
        self.flat_arguments().iter().map(|(key, value)| format!("{key}={value}")).collect()
    }

    pub(super) fn flat_arguments(&self) -> BTreeMap<String, &Value> {
        fn add<'a>(all: &mut BTreeMap<String, &'a Value>, key: String, value: &'a Value) {
            let Value::List(items) = value else {
                all.insert(key, value);
                return;
            };
            for (index, item) in items.iter().enumerate() {
                add(all, format!("{key}[{index}]"), item);
            }
        }
        let mut all = BTreeMap::new();
        self.arguments.iter().for_each(|(key, value)| add(&mut all, key.clone(), value));
        all
    }

    pub(super) fn tree_line(&self) -> String {
        let mark = if self.is_finished() { "" } else { "…" };
        format!("{}{}{mark}", "  ".repeat(self.depth), self.name)
    }
}

/// The value of an argument.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(String),
    List(Vec<Value>),
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(out, "{value}"),
            Self::Unsigned(value) => write!(out, "{value}"),
            Self::Signed(value) => write!(out, "{value}"),
            Self::Float(value) => write!(out, "{value:?}"),
            Self::Text(value) => write!(out, "{value}"),
            Self::List(items) => {
                write!(
                    out,
                    "[{}]",
                    items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

/// A place in the code.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Source {
    pub file: String,
    pub function: String,
    pub line: u32,
}

/// A track as the trace describes it. Only the trace processor tells which tracks merge into one.
#[derive(Debug, Default)]
pub struct Track {
    /// Its identity.
    pub uuid: u64,
    /// Its own name, or else that of a sibling with the same merge key. Empty for a thread's.
    pub name: String,
    /// The track that it is shown under, unless that is its process's.
    pub parent: Option<Arc<Track>>,
    /// The process that it belongs to.
    pub pid: Option<u32>,
    /// Set for a thread's own track.
    pub thread: Option<Thread>,
    /// Its place among its siblings.
    pub rank: Option<i32>,
    /// A counter's unit: `ns`, `count`, `bytes` or a name of the user's.
    pub unit: Option<String>,
    /// Whether the viewer keeps it apart from siblings of the same name, as it does with frames.
    pub never_merges: bool,
}

impl Track {
    /// The names of its ancestors and its own, joined by `/`.
    pub fn path(&self) -> String {
        self.parent.as_ref().map_or(self.name.clone(), |it| format!("{}/{}", it.path(), self.name))
    }
}

/// A thread. One that has no name has an empty one.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Thread {
    pub pid: u32,
    pub tid: i64,
    pub name: String,
}

/// A counter's value from a time on.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Sample {
    pub track: Arc<Track>,
    pub time: i64,
    pub value: f64,
}

/// A GPU render stage.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Stage {
    pub name: String,
    pub description: String,
    pub queue: String,
    pub gpu_id: u32,
    pub pid: u32,
    pub start: i64,
    pub end: i64,
    pub arguments: BTreeMap<String, String>,
}
