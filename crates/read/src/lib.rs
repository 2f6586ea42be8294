//! Reads Perfetto traces. It needs no recorder. Only what `solco::read` shows of it is part of solco's API.

mod decode;
mod item;
mod links;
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

pub use item::{CounterSample, Item, StackSample, StateChange, Thread, ThreadState};
pub use live::LiveReader;
pub use merge::{MergeError, Merger};
pub use packets::{PacketReader, Stop, check_start};
pub use reader::{OpenError, Reader};
pub use slice::{Role, Slice, SliceDetails, SliceKind};
pub use timeline::Step;
pub use value::Value;
