//! Reads Perfetto traces. It needs no recorder. Only what `solco::read` shows of it is part of solco's API.

mod blocks;
mod budget;
mod contents;
mod decode;
mod item;
mod json;
mod live;
mod merge;
mod omissions;
mod order;
mod packets;
mod reader;
mod recent;
mod recordings;
mod slice;
mod timeline;
mod value;
mod window;

pub use contents::{Contents, Format, Refusal};
pub use item::{CounterSample, Item, StackSample, StateChange, Thread, ThreadState};
pub use live::LiveReader;
pub use merge::{MergeError, Merger, has_scheduler_events};
pub use packets::PacketReader;
pub use reader::{OpenError, Reader};
pub use slice::{Role, Slice, SliceDetails, SliceKind};
pub use timeline::Step;
pub use value::Value;
pub use window::Stop;
