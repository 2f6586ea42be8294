//! Reads Perfetto traces. It needs no recorder. Only what `solco::read` shows of it is part of solco's API.

mod ancestry;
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
mod own_trace;
mod packets;
mod reader;
mod readings;
mod recent;
mod recordings;
mod slice;
mod stack;
mod timeline;
mod trace_ids;
mod value;
mod visitor;
mod window;

pub use ancestry::Ancestry;
pub use contents::{Contents, Format, Refusal};
pub use cut::{Choice, Cutter, Part, Selection};
pub use event::OwnNumber;
pub use item::{CounterSample, Item, StackSample, StateChange, Thread, ThreadState};
pub use live::LiveReader;
pub use merge::{
    Alignment, Calls, InputClock, MergeError, Merger, has_scheduler_events, merge_in_memory,
};
pub use own_trace::OwnTrace;
pub use packets::{PacketReader, PacketVisitor};
pub use reader::{OpenError, Reader};
pub use slice::{Role, Slice, SliceDetails, SliceKind};
pub use solco_format::code::Frame;
pub use stack::{HeapChange, Stack};
pub use trace_ids::TraceIds;
pub use value::Value;
pub use visitor::{Visitor, arrow};
pub use window::Stop;
