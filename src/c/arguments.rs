//! `solco_arg`: an event's arguments and options.

use std::ffi::c_void;

use super::{CText, sites};
use crate::record::field::{Fields, Fixed, MAX_VALUE_BYTES, Number, Out, Text, number};
use crate::record::layout::Tag;
use crate::record::registry::mirrors::Site;
use crate::record::{Callsite, RecordPermit, writer};
use crate::{Timestamp, Track, Unit};

const MAX_ARGUMENTS: usize = 64;
/// Up to so many take the quick way.
const FEW: usize = 8;

// The values of `type_`.
const BOOL: u32 = 1;
const INT: u32 = 2;
const UINT: u32 = 3;
const DOUBLE: u32 = 4;
const TEXT: u32 = 5;
const NAME: u32 = 6;
const FLOW: u32 = 7;
const FLOW_END: u32 = 8;
const TRACK: u32 = 9;
const AT: u32 = 10;
const UNIT: u32 = 11;

/// `solco_arg`. Only C makes these, with the header's functions.
#[repr(C)]
pub(crate) struct Arg {
    kind: u32,
    key: CText,
    pointer: *const c_void,
    bits: u64,
}

/// A value or a flow. A text is measured once, so that its size cannot change while it is written.
#[derive(Clone, Copy, Default)]
pub(super) enum Field<'a> {
    #[default]
    Nothing,
    Number(Number),
    Label(Fixed<0>),
    Text(Text<'a>),
}

impl Fields for Field<'_> {
    #[inline]
    fn words(&self, limit: usize) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Number(field) => field.words(limit),
            Self::Label(field) => field.words(limit),
            Self::Text(field) => field.words(limit),
        }
    }

    #[inline]
    fn put(&self, out: &mut impl Out, limit: usize) {
        match self {
            Self::Nothing => {}
            Self::Number(field) => field.put(out, limit),
            Self::Label(field) => field.put(out, limit),
            Self::Text(field) => field.put(out, limit),
        }
    }
}

impl Arg {
    /// The `count` of them at `first`. Those past the limit are counted as lost.
    ///
    /// # Safety
    ///
    /// `first` must be null, or point to so many that live for `'a`.
    #[inline]
    pub unsafe fn list<'a>(first: *const Self, count: usize) -> &'a [Self] {
        if first.is_null() {
            return &[];
        } else if count > MAX_ARGUMENTS {
            writer::count_lost_argument();
        }
        // SAFETY: the caller vouches for them.
        unsafe { std::slice::from_raw_parts(first, count.min(MAX_ARGUMENTS)) }
    }

    fn text(&self, tag: Tag) -> Option<Text<'_>> {
        let (start, is_measured) = (self.pointer.cast::<u8>(), self.bits != u64::MAX);
        // SAFETY: for a text, C has passed so many bytes, or else some that end in a NUL, for this call.
        let bytes = (!start.is_null()).then(|| unsafe {
            let len = if is_measured {
                self.bits as usize
            } else {
                std::ffi::CStr::from_ptr(start.cast()).count_bytes()
            };
            std::slice::from_raw_parts(start, len.min(MAX_VALUE_BYTES + 1))
        })?;
        Some(Text { tag, extra: 0, bytes })
    }

    /// `None` for an option.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        matches!(self.kind, BOOL..=TEXT).then(|| self.key.bytes().unwrap_or(b"value"))
    }

    #[inline]
    pub fn field(&self) -> Field<'_> {
        let tag = match self.kind {
            BOOL => {
                return Field::Label(Fixed {
                    tag: Tag::Bool,
                    extra: (self.bits != 0).into(),
                    body: [],
                });
            }
            TEXT => {
                return self.text(Tag::Text).map_or(
                    Field::Label(Fixed { tag: Tag::None, extra: 0, body: [] }),
                    Field::Text,
                );
            }
            INT => Tag::Signed,
            UINT => Tag::Unsigned,
            DOUBLE => Tag::Float,
            FLOW if self.bits != 0 => Tag::Flow,
            FLOW_END if self.bits != 0 => Tag::FlowEnd,
            _ => return Field::Nothing,
        };
        Field::Number(number(tag, self.bits))
    }

    fn key_field(&self) -> Option<Text<'_>> {
        self.key().map(|bytes| Text { tag: Tag::Key, extra: 0, bytes })
    }

    /// Its key and its value, for a slice that has begun. A flow has no key.
    pub fn late(&self) -> Option<(Option<Text<'_>>, Field<'_>)> {
        Some((self.key_field(), self.field())).filter(|(_, field)| !matches!(field, Field::Nothing))
    }
}

fn last_of(args: &[Arg], kind: u32) -> Option<&Arg> {
    args.iter().rfind(|arg| arg.kind == kind)
}

/// The time of the option `solco_at`.
pub(super) fn time(args: &[Arg]) -> Option<u64> {
    last_of(args, AT).map(|arg| arg.bits)
}

pub(super) fn is_in_range(nanos: u64) -> bool {
    Timestamp::from_boot_nanos(nanos) < Timestamp::LIMIT
}

pub(super) fn track(args: &[Arg]) -> Option<&Track> {
    // SAFETY: for a track, C has passed null or what `solco_track_new` gave.
    unsafe { last_of(args, TRACK)?.pointer.cast::<Track>().as_ref() }
}

pub(super) fn name<'a>(site: &Site, args: &'a [Arg]) -> Option<Text<'a>> {
    last_of(args, NAME).filter(|_| sites::lacks_name(site))?.text(Tag::Name)
}

pub(super) fn unit(args: &[Arg]) -> Option<Text<'_>> {
    let text = last_of(args, UNIT)?.text(Tag::Unit)?;
    Some(match text.bytes {
        b"ns" => Unit::Nanoseconds.field(),
        b"bytes" => Unit::Bytes.field(),
        b"count" => Unit::Count.field(),
        _ => text,
    })
}

/// A counter's value.
pub(super) fn sample(args: &[Arg]) -> Option<Number> {
    args.iter().find_map(|arg| match (arg.kind, arg.field()) {
        (INT | UINT | DOUBLE, Field::Number(value)) => Some(value),
        (BOOL, _) => Some(number(Tag::Unsigned, arg.bits)),
        _ => None,
    })
}

#[derive(Clone, Copy)]
pub(super) struct Values<'a>(&'a [Field<'a>]);

impl Fields for Values<'_> {
    #[inline]
    fn words(&self, limit: usize) -> usize {
        self.0.iter().map(|field| field.words(limit)).sum()
    }

    #[inline]
    fn put(&self, out: &mut impl Out, limit: usize) {
        self.0.iter().for_each(|field| field.put(out, limit));
    }
}

/// An event whose category is on.
pub(super) struct Event<'a> {
    pub callsite: &'static Callsite,
    pub permit: RecordPermit,
    pub name: Option<Text<'a>>,
    pub values: Values<'a>,
}

/// Calls `record`, if the site is on.
#[inline]
pub(super) fn with_event<T>(
    site: Option<&Site>,
    class: u8,
    args: &[Arg],
    record: impl FnOnce(Event<'_>) -> T,
) -> Option<T> {
    let site = site?;
    let (callsite, has_keys) = sites::callsite_with(site, class, args.iter().filter_map(Arg::key))?;
    let (permit, name) = (callsite.enabled()?, name(site, args));
    let record =
        |fields: &[Field<'_>]| record(Event { callsite, permit, name, values: Values(fields) });
    let mut few = [Field::Nothing; FEW];
    Some(match few.get_mut(..args.len()).filter(|_| has_keys) {
        Some(few) => {
            few.iter_mut().zip(args).for_each(|(field, arg)| *field = arg.field());
            record(few)
        }
        None => with_many(args, has_keys, record),
    })
}

/// It does not allocate, since an allocator may trace.
#[inline(never)]
fn with_many<T>(args: &[Arg], has_keys: bool, record: impl FnOnce(&[Field<'_>]) -> T) -> T {
    let mut fields = [[Field::Nothing; 2]; MAX_ARGUMENTS];
    for (pair, arg) in fields.iter_mut().zip(args) {
        let key = arg.key_field().filter(|_| !has_keys);
        *pair = [key.map_or(Field::Nothing, Field::Text), arg.field()];
    }
    record(fields.get(..args.len()).unwrap_or_default().as_flattened())
}
