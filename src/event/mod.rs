//! What instrumented code touches. It is the same with and without the `record` feature.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

pub(crate) mod builder;
pub(crate) mod context;
mod counter;
mod flow;
pub(crate) mod frame;
mod grammar;
mod macros;
pub(crate) mod parent;
mod scope;
pub(crate) mod span;
pub(crate) mod task;
mod timestamp;
mod track;
pub(crate) mod value;

pub use context::{ParseTraceContextError, TraceContext};
pub use counter::{CounterValue, Unit};
pub use flow::{Flow, Flows};
pub use parent::Parent;
pub use scope::Scope;
pub use span::Span;
pub use task::{Task, Traced};
pub use timestamp::Timestamp;
pub use track::Track;
pub use value::{Name, PlainValue, Value};
