//! The layout of records, in 64-bit words. Shared-memory buffers store it and plugins write it, so
//! numbers that are in use keep their meaning.
//!
//! ```text
//! record  header, time, field...
//! header  bits 0..8 kind | 8..24 length in words | 24..48 callsite id | 48..64 flags
//!         (a scope's end or late argument has its begin's ring position in bits 24..64)
//! field   label, body padded to whole words
//! label   bits 0..7 tag | 7 cut short | 8..32 body length in bytes | 32..64 extra
//! ```
//!
//! Records hold ids and copies, never pointers, so another process can read them.

/// A word in memory order.
pub(crate) type Word = [u8; 8];

/// The length of a record without fields.
pub(crate) const BARE_WORDS: usize = 2;
pub(crate) const MAX_RECORD_WORDS: usize = u16::MAX as usize;
pub(crate) const MAX_CALLSITE_ID: u32 = (1 << 24) - 1;

/// Defines a byte-sized enum and its conversion from a stored byte.
macro_rules! stored_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum $name { $($(#[$about])* $variant = $number,)* }

        impl $name {
            #[inline]
            pub(crate) const fn from_byte(byte: u8) -> Option<Self> {
                match byte { $($number => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

stored_enum! {
    /// What a record says.
    Kind {
        /// The ring has a new owner: its unique id, its tid and its name.
        ThreadStart = 1,
        ThreadEnd = 2,
        ScopeBegin = 3,
        ScopeEnd = 4,
        /// Arguments for a scope that is open.
        ScopeArgs = 5,
        Instant = 6,
        Counter = 7,
        Frame = 8,
        /// A slice that is not tied to the thread. Its end may be in any ring.
        SpanBegin = 9,
        SpanEnd = 10,
        /// The thread waited for room, from the record's time until the ticks in its field.
        Wait = 11,
        /// An entry of the callsite table.
        Callsite = 12,
        /// The thread issued GPU work.
        GpuIssue = 13,
        /// GPU work ran. Its track path is the GPU, then the queue.
        GpuStage = 14,
        /// In a checkpoint: a text for the buffer's reader. Its callsite id is its topic.
        Note = 15,
        /// In the drain's copy of a batch: records that one output does not want.
        Skipped = 16,
        /// Entries of the callsite table that stacks refer to. Each kind counts from 1.
        CodeText = 17,
        CodePlace = 18,
        /// These start with a `Thread` field, the thread's name and, for another process, its name.
        StackSample = 19,
        ThreadState = 20,
        /// An entry of the callsite table with one `Stack` field. These count from 1 too.
        CodeStack = 21,
        /// What one stack has allocated and freed so far, in a `HeapTotals` field. Without the
        /// field, the profile has ended.
        HeapStack = 22,
        /// Where an arrow from a parent starts: at the record's time, on the thread in its `Caller` field.
        Delegation = 23,
        /// A sample of one of a GPU queue's counters, laid out as a `Counter`. Its callsite is a stage's.
        GpuCounter = 24,
    }
}

stored_enum! {
    /// What a field holds. A value belongs to the `Key` before it, or else to the callsite's
    /// next key. Only values have numbers below `Key`'s.
    Tag {
        Unsigned = 1,
        Signed = 2,
        Float = 3,
        /// The value is `extra`.
        Bool = 4,
        None = 5,
        Text = 6,
        /// The next `extra` values are its items.
        List = 7,
        /// A duration in ticks.
        Ticks = 8,
        /// A 128-bit integer, signed if `extra` is 1.
        Wide = 9,
        Key = 16,
        /// The event's name, where it is not the callsite's.
        Name = 17,
        Flow = 18,
        FlowEnd = 19,
        /// One level of a track's path, from the root down. `extra` is its order.
        Track = 20,
        /// A counter's unit: Perfetto's number in `extra`, or else a name.
        Unit = 21,
        /// The id of the track that a span has to itself. `extra` is its [`Group`].
        TrackId = 22,
        /// The id of the task that the event is part of.
        Task = 23,
        /// A GPU stage's id. On the stage itself, the bytes of `extra` are Perfetto's number for
        /// the API, the [`GpuWork`], whether an issue has the same id, and the GPU's number.
        GpuId = 24,
        /// A [`GpuTiming`].
        GpuTiming = 25,
        /// The id of the task inside which a task was first polled.
        Parent = 26,
        /// A task's number of polls, and the ticks that they took. `extra` is its [`Outcome`].
        TaskEnd = 27,
        /// Among late arguments: one bit for each of the begin's arguments that was a list.
        Lists = 28,
        /// The id of a span that shares its track uuid with the span around it.
        SliceId = 29,
        /// The id of the span or task that awaits this span.
        Owner = 30,
        /// On a task's kept begin: the boot times of its last poll and its last wake-up, or 0.
        Activity = 31,
        /// A pid, with a tid in its upper half. On a thread's state, `extra` is the CPU, times 256, plus
        /// Perfetto's number for the state.
        Thread = 32,
        /// Two ids of `CodePlace` entries in each word, from the innermost frame out. 0 is padding.
        Stack = 33,
        /// The bytes that a slice has allocated, and the number of allocations.
        Allocated = 34,
        /// Bytes allocated and freed, then blocks allocated and freed. `extra` is a `CodeStack`'s id.
        HeapTotals = 35,
        /// solco's id of another thread. `extra` is its tid.
        Caller = 36,
        /// The ticks from a wake-up to its poll. On a bar their sum, and then the longest.
        WakeDelay = 37,
        /// How many items a stream has given.
        Items = 38,
    }
}

stored_enum! {
    /// How a task ended.
    Outcome {
        Completed = 1,
        Cancelled = 2,
        Panicked = 3,
        /// Its runtime does not tell how.
        Ended = 4,
    }
}

/// Bits of [`Header::flags`].
pub(crate) mod flag {
    /// The time is in boot nanoseconds, not ticks.
    pub const BOOT_TIME: u16 = 1;
    /// A frame mark before this one was not recorded.
    pub const AFTER_GAP: u16 = 2;
    /// The event is a poll, the creation or a wake-up of its callsite's task.
    pub const POLL: u16 = 4;
    pub const SPAWN: u16 = 8;
    pub const WAKE: u16 = 16;
    /// The event is the issue or the start of its callsite's GPU stage.
    pub const GPU_ISSUE: u16 = 32;
    pub const GPU_START: u16 = 64;
    /// The span is the bar of the task in its `Task` field, not a span inside it.
    pub const TASK_BAR: u16 = 128;
    /// The event shows its source location, whatever the session says. A callsite's events agree.
    pub const LOCATED: u16 = 256;
    /// On a span's end: no other slice was ever on its track.
    pub const ALONE: u16 = 512;
    /// On a kept begin: the scope was cut at this time, and goes on in a track of its own.
    pub const CONTINUED: u16 = 1024;
    /// On an instant: these bits are 0, or else it is a log message with this `LogLevel`.
    pub const LOG_LEVEL: u16 = 7 << 11;
    /// The event is where its callsite's work was handed over.
    pub const DELEGATE: u16 = 1 << 14;
    /// On a task's begin: its wake-ups are recorded.
    pub const SHOWS_WAKES: u16 = 1 << 15;
}

/// A log message's level, by Perfetto's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg(any(feature = "log", feature = "tracing"))]
pub(crate) enum LogLevel {
    Trace = 2,
    Debug = 3,
    Info = 4,
    Warn = 5,
    Error = 6,
}

#[cfg(any(feature = "log", feature = "tracing"))]
impl LogLevel {
    /// The flags of its instant.
    #[inline(always)]
    pub const fn flags(self) -> u16 {
        (self as u16) << flag::LOG_LEVEL.trailing_zeros() | flag::LOCATED
    }
}

/// The first word of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header(pub u64);

impl Header {
    /// A header whose length is still to be set.
    #[inline(always)]
    pub const fn new(kind: Kind, callsite: u32, flags: u16) -> Self {
        Self(kind as u64 | (callsite as u64) << 24 | (flags as u64) << 48)
    }

    /// The header of a record about the scope that began at `position`.
    #[inline(always)]
    pub const fn for_scope(kind: Kind, position: u64) -> Self {
        Self(kind as u64 | position << 24)
    }

    #[inline(always)]
    pub const fn with_words(self, words: usize) -> Self {
        Self(self.0 | (words as u64) << 8)
    }

    #[inline(always)]
    pub const fn without_words(self) -> Self {
        Self(self.0 & !((u16::MAX as u64) << 8))
    }

    pub const fn with_flags(self, flags: u16) -> Self {
        Self(self.0 | (flags as u64) << 48)
    }

    #[inline(always)]
    pub const fn is(self, kind: Kind) -> bool {
        self.0 as u8 == kind as u8
    }

    /// Whether it is of this kind, and has no fields.
    #[inline(always)]
    pub const fn is_bare(self, kind: Kind) -> bool {
        self.0 & 0xff_ffff == Self::new(kind, 0, 0).with_words(BARE_WORDS).0
    }

    #[inline(always)]
    pub fn kind(self) -> Option<Kind> {
        Kind::from_byte(self.0 as u8)
    }

    #[inline(always)]
    pub const fn words(self) -> usize {
        (self.0 >> 8) as u16 as usize
    }

    #[inline(always)]
    pub const fn callsite(self) -> u32 {
        (self.0 >> 24) as u32 & MAX_CALLSITE_ID
    }

    #[inline(always)]
    pub const fn flags(self) -> u16 {
        (self.0 >> 48) as u16
    }

    #[inline(always)]
    pub const fn has(self, flag: u16) -> bool {
        self.flags() & flag != 0
    }

    /// Perfetto's number for the level of a log message, or 0.
    #[inline(always)]
    pub const fn log_level(self) -> u16 {
        (self.flags() & flag::LOG_LEVEL) >> flag::LOG_LEVEL.trailing_zeros()
    }

    /// The bare end of the scope that began at `position`. It serves as that scope's identity.
    #[inline(always)]
    pub const fn scope_end(position: u64) -> Self {
        Self::for_scope(Kind::ScopeEnd, position).with_words(BARE_WORDS)
    }

    /// The identity of the scope that this end or late argument belongs to.
    #[inline(always)]
    pub const fn scope(self) -> Self {
        Self::scope_end(self.0 >> 24)
    }
}

/// The first word of a field.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label(pub u64);

impl Label {
    #[inline(always)]
    pub const fn new(tag: Tag, cut: bool, bytes: usize, extra: u32) -> Self {
        Self(tag as u64 | (cut as u64) << 7 | (bytes as u64) << 8 | (extra as u64) << 32)
    }

    pub fn tag(self) -> Option<Tag> {
        Tag::from_byte(self.0 as u8 & 0x7f)
    }

    pub const fn is_value(self) -> bool {
        (self.0 as u8 & 0x7f) < Tag::Key as u8
    }

    /// The tag of a field that was not cut short.
    #[inline(always)]
    pub fn whole_tag(self) -> Option<Tag> {
        Tag::from_byte(self.0 as u8)
    }

    /// Whether the field has this tag, and was not cut short.
    #[inline(always)]
    pub const fn is(self, tag: Tag) -> bool {
        self.0 as u8 == tag as u8
    }

    pub const fn is_cut(self) -> bool {
        self.0 & 0x80 != 0
    }

    pub const fn bytes(self) -> usize {
        (self.0 as u32 >> 8) as usize
    }

    pub const fn extra(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// Which spans the viewer draws as one track: those of a callsite, or of one lane of its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group(pub u32);

impl Group {
    /// The lane of spans outside any task, and of tasks for which no other was free.
    pub const SHARED_LANE: u8 = 64;

    #[inline(always)]
    pub const fn new(callsite: u32, lane: u8) -> Self {
        Self(callsite << 8 | lane as u32)
    }

    pub const fn callsite(self) -> u32 {
        self.0 >> 8
    }

    pub const fn lane(self) -> u8 {
        self.0 as u8
    }
}

/// The class of the callsites of GPU stages, which a consumer of the daemon can ask for whatever
/// their category.
pub(crate) const GPU_STAGE_CLASS: u8 = 1;

/// What a GPU stage does, by Perfetto's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GpuWork {
    Other = 0,
    #[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code))]
    Graphics = 1,
    Compute = 2,
}

/// A GPU stage's times besides its start, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GpuTiming {
    pub duration: u64,
    /// How far the start may be from the truth.
    pub bound: u64,
    /// New values for the queue's counters, which are never 0.
    pub busy: Option<u64>,
    pub new_bound: Option<u64>,
}

impl GpuTiming {
    pub fn to_words(self) -> [u64; 4] {
        [self.duration, self.bound, self.busy.unwrap_or(0), self.new_bound.unwrap_or(0)]
    }

    pub fn from_words([duration, bound, busy, new_bound]: [u64; 4]) -> Self {
        let given = |value| (value != 0).then_some(value);
        Self { duration, bound, busy: given(busy), new_bound: given(new_bound) }
    }
}

/// What ends an open scope: its begin's position above its session's generation. It is one word,
/// so that a callsite keeps it in one register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenScope(pub u64);

impl OpenScope {
    /// A scope that is not being recorded.
    pub const NONE: Self = Self(0);
    pub const MAX_GENERATION: u32 = (1 << 24) - 1;

    #[inline(always)]
    pub const fn new(generation: u32, position: u64) -> Self {
        Self(position << 24 | generation as u64)
    }

    #[inline(always)]
    pub const fn is_recorded(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    pub const fn generation(self) -> u32 {
        self.0 as u32 & Self::MAX_GENERATION
    }

    #[inline(always)]
    pub const fn position(self) -> u64 {
        self.0 >> 24
    }
}
