//! Reads Perfetto traces. It needs no recorder. Only what `solco::read` shows of it is part of solco's API.

mod blocks;
mod budget;
mod contents;
mod cut;
mod decode;
mod event;
mod item;
mod json;
mod live;
mod merge;
mod omissions;
mod order;
mod packets;
mod reader;
mod readings;
mod recent;
mod recordings;
mod slice;
mod timeline;
mod value;
mod visitor;
mod window;

pub use contents::{Contents, Format, Refusal};
pub use cut::{Choice, Cutter, Selection};
pub use event::OwnNumber;
pub use item::{CounterSample, Item, StackSample, StateChange, Thread, ThreadState};
pub use live::LiveReader;
pub use merge::{MergeError, Merger, has_scheduler_events};
pub use packets::{PacketReader, PacketVisitor};
pub use reader::{OpenError, Reader};
pub use slice::{Role, Slice, SliceDetails, SliceKind};
pub use value::Value;
pub use visitor::{Visitor, arrow};
pub use window::Stop;
