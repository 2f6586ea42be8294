//! The table of functions through which copies of solco work together.
//!
//! The copies may come from different compilers and releases, so it holds only C types, and the numbers of
//! `layout`. A release may append functions, and must then look at `bytes` before it calls them. It may add
//! kinds of record and field that an older reader can skip. Any other change needs a new `VERSION`.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;

/// On Arm, version 1 has the counter's ticks without their scale.
pub(crate) const VERSION: u32 = if cfg!(target_arch = "aarch64") { 2 } else { 1 };

/// The start of every version's table.
#[repr(C)]
pub(crate) struct Greeting {
    pub version: u32,
    pub bytes: u32,
    /// Tells it that a copy with a table of this version has been loaded.
    pub meet: extern "C" fn(version: u32),
}

#[repr(C)]
pub(crate) struct CopyTable {
    pub greeting: Greeting,
    pub status: extern "C" fn() -> Status,
    /// Tells it that some copy's session has started, ended or changed its filter. If it returns false, a fork
    /// is under way, and the caller must end its walk before it tries again.
    pub refresh: extern "C" fn() -> bool,
    /// Tells it to write what it has held back for the session of this generation. No walk may call it.
    pub before_finish: extern "C" fn(generation: u32, is_exiting: bool),

    // The rest are for a copy that has a session.
    /// A callsite's state: a permit, or 0.
    pub permit: extern "C" fn(&SiteView<'_>) -> u64,
    /// Writes a record, whose header lacks its length. Returns its position plus 1, or else 0.
    pub write: extern "C" fn(need: u64, header: u64, time: u64, fields: Span<'_, u64>) -> u64,
    pub end_scope: extern "C" fn(scope: u64, ticks: u64),
    /// The most words that the fields of one of this thread's records can take.
    pub room: extern "C" fn(generation: u32) -> usize,
    pub this_thread: extern "C" fn() -> ThisThread,
    /// Adds one to a [`count`], and returns whether it has.
    pub count: extern "C" fn(generation: u32, what: u32) -> bool,
    /// The viewer's id for the GPU of this name.
    pub gpu_id: extern "C" fn(name: Span<'_, u8>) -> u8,
    /// Counts a tracer for the GPU of this name, and returns how many it has had.
    pub count_gpu: extern "C" fn(name: Span<'_, u8>) -> u64,
    /// Carries out a [`request`]. If that fails, it calls `fail` with `context` and the reason.
    pub steer:
        extern "C" fn(request: u32, text: Span<'_, u8>, context: *mut c_void, fail: Fail) -> bool,
}

pub(crate) type Fail = unsafe extern "C" fn(*mut c_void, Span<'_, u8>);

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Status {
    /// That of its session, or else of its latest.
    pub generation: u32,
    pub flags: u32,
}

impl Status {
    pub const HAS_SESSION: u32 = 1;
    pub const WANTS_EVENTS: u32 = 2;
    /// It has chosen its clock, which it cannot change.
    pub const HAS_CLOCK: u32 = 4;
    pub const USES_COUNTER: u32 = 8;
    pub const ASKS_FOR_WAKE_DELAYS: u32 = 16;
    pub const REFUSES_WAKE_DELAYS: u32 = 32;
    /// It has use for `before_finish`.
    pub const HOLDS_BACK: u32 = 64;

    pub fn has(self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

/// The calling thread as the recording copy knows it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct ThisThread {
    /// Of the session that it last recorded in, or 0.
    pub generation: u32,
    pub tid: u32,
    pub id: u64,
    /// The task that it is polling, if that has a bar in this session, and its `Group`.
    pub task: u64,
    pub group: u32,
}

pub(crate) mod count {
    pub const LOST_EVENT: u32 = 1;
    pub const LOST_ARGUMENT: u32 = 2;
    pub const EXPECTED_STAGE: u32 = 3;
    pub const SETTLED_STAGE: u32 = 4;
    /// Plus the index of a `MissingCause`.
    pub const MISSING_STAGE: u32 = 256;
}

pub(crate) mod request {
    pub const SET_CATEGORIES: u32 = 1;
    pub const FLUSH: u32 = 2;
    pub const SNAPSHOT: u32 = 3;
    pub const TRIGGER: u32 = 4;
    /// The calling thread's events must not wait for room from now on. The answer is whether that was so.
    pub const BEGIN_URGENT: u32 = 5;
    pub const END_URGENT: u32 = 6;
    /// Its text is the address of an `extern "C" fn() -> bool`, which says whether the wait must end.
    pub const WAIT_FOR_SPARE_ROOM: u32 = 7;
}

/// A slice, as C has one.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Span<'a, T> {
    start: *const T,
    len: usize,
    borrowed: PhantomData<&'a [T]>,
}

impl<'a, T> Span<'a, T> {
    #[inline(always)]
    pub fn new(slice: &'a [T]) -> Self {
        Self { start: slice.as_ptr(), len: slice.len(), borrowed: PhantomData }
    }

    #[inline(always)]
    pub fn get(self) -> &'a [T] {
        // SAFETY: some copy's `new` took both from a slice that lives for `'a`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

/// A callsite's metadata. Making one allocates nothing, since an allocator may trace.
#[repr(C)]
pub(crate) struct SiteView<'a> {
    /// The category, the name, the file and the module.
    texts: [Span<'a, u8>; 4],
    line: u32,
    class: u32,
    keys: usize,
    /// Only `key` looks behind it.
    context: *const c_void,
    key: unsafe extern "C" fn(*const c_void, usize) -> Span<'static, u8>,
}

/// What tells a callsite from others. Its texts need not be UTF-8.
#[derive(Clone)]
pub(crate) struct SiteText<'a, K> {
    /// The category, the name, the file and the module.
    pub texts: [&'a [u8]; 4],
    pub line: u32,
    pub class: u8,
    pub keys: K,
}

impl<'a> SiteView<'a> {
    /// `texts` are those of a `SiteText`.
    pub fn new(texts: [&'a str; 4], line: u32, class: u8, keys: &'a [&'static str]) -> Self {
        unsafe extern "C" fn key(keys: *const c_void, index: usize) -> Span<'static, u8> {
            // SAFETY: `text`, in any copy, passes the pointer that is stored below, and an index below its length.
            Span::new(unsafe { *keys.cast::<&'static str>().add(index) }.as_bytes())
        }
        Self {
            texts: texts.map(|it| Span::new(it.as_bytes())),
            line,
            class: class.into(),
            keys: keys.len(),
            context: keys.as_ptr().cast(),
            key,
        }
    }

    pub fn text(&self) -> SiteText<'_, impl Iterator<Item = &[u8]> + Clone> {
        // SAFETY: `new` stored the pointer for this function, and the view borrows what it points to.
        let keys = (0..self.keys).map(|index| unsafe { (self.key)(self.context, index) }.get());
        SiteText {
            texts: self.texts.map(Span::get),
            line: self.line,
            class: self.class as u8,
            keys,
        }
    }
}
