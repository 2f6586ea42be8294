//! Finds solco's own numbers among an event's arguments, without decoding the others.

use solco_format::field::debug_annotation::*;
use solco_format::vocabulary::{self, key};
use solco_format::wire::{Damage, fields};

use super::interned::Interned;
use crate::event::{DetailsWriter, Key, OwnNumber};
use crate::omissions::{Omission, Omissions};
use crate::packets::expect;

const NUMBERS: [(&str, OwnNumber); 8] = [
    (key::TASK_ID, OwnNumber::TaskId),
    (key::PARENT_TASK_ID, OwnNumber::ParentTaskId),
    (key::POLLS, OwnNumber::Polls),
    (key::BUSY, OwnNumber::Busy),
    (key::WAKE_DELAY, OwnNumber::WakeDelay),
    (key::ALLOCATED_BYTES, OwnNumber::AllocatedBytes),
    (key::ALLOCATIONS, OwnNumber::Allocations),
    (key::CPU_TIME, OwnNumber::CpuTime),
];

/// What a key tells the reader, in a sequence of solco's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Nothing,
    Own(OwnNumber),
    /// The layer starts the arguments of a `tracing` span with these two.
    Level,
    SpanId,
    Cut,
    /// Its text has a span id.
    Context(OwnNumber),
}

impl Meaning {
    /// solco's keys have a prefix beside a user's of the same name.
    pub fn of(text: &str, is_own: bool) -> Self {
        match text.strip_prefix(vocabulary::OWN_PREFIX).unwrap_or(text) {
            _ if text == key::CALLER => Self::Context(OwnNumber::Caller),
            _ if text == key::SENT_CONTEXT => Self::Context(OwnNumber::Context),
            key::LEVEL => Self::Level,
            key::SPAN_ID => Self::SpanId,
            key::CUT => Self::Cut,
            name => (NUMBERS.iter().find(|(known, _)| is_own && *known == name))
                .map_or(Self::Nothing, |(_, number)| Self::Own(*number)),
        }
    }
}

/// Goes through one event's arguments.
#[derive(Default)]
pub(super) struct Scanner {
    count: u32,
    starts_with_level: bool,
    pub is_tracing_span: bool,
}

impl Scanner {
    #[inline(always)]
    pub fn add(
        &mut self,
        annotation: &[u8],
        (interned, is_solcos): (&Interned, bool),
        details: &mut DetailsWriter<'_>,
        omissions: &mut Omissions,
    ) -> Result<(), Damage> {
        let (mut meaning, mut value) = (Some(Meaning::Nothing), None);
        for field in fields(annotation) {
            let field = field?;
            match field.number {
                NAME_IID => meaning = interned.meaning(field.value),
                NAME if is_solcos => meaning = Some(meaning_of_name(field.body)),
                BOOL_VALUE..=POINTER_VALUE
                | LEGACY_JSON_VALUE
                | DICT_ENTRIES
                | ARRAY_VALUES
                | STRING_VALUE_IID => value = Some((field.value, field.body)),
                _ => {}
            }
        }
        self.count += 1;
        let Some((number, text)) = value else {
            omissions.count(Omission::UnknownValue);
            return Ok(());
        };
        match meaning {
            None => omissions.count(Omission::UnknownName),
            Some(_) if !is_solcos => {}
            Some(Meaning::Own(which)) => details.number(which, number),
            Some(Meaning::Context(which)) => {
                vocabulary::ids_in(text)
                    .into_iter()
                    .for_each(|(_, span_id)| details.number(which, span_id));
            }
            Some(Meaning::Level) => self.starts_with_level = self.count == 1,
            Some(Meaning::SpanId)
                if self.starts_with_level && self.count == 2 && text.is_empty() =>
            {
                self.is_tracing_span = true;
                details.number(OwnNumber::SpanId, number);
            }
            Some(Meaning::Cut) if text == vocabulary::FRAGMENT.as_bytes() => {
                details.number(OwnNumber::Fragment, 1);
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// The same for an argument with an interned key, whose other fields are `value`. `None` if it needs `add`.
    #[inline(always)]
    pub fn add_usual(
        &mut self,
        meaning: Meaning,
        mut value: &[u8],
        details: &mut DetailsWriter<'_>,
    ) -> Option<()> {
        self.count += 1;
        match meaning {
            Meaning::Nothing if !value.is_empty() => {}
            Meaning::Own(which) => details.number(which, expect(&mut value, UINT_VALUE << 3)?),
            Meaning::Level => self.starts_with_level = self.count == 1,
            Meaning::SpanId if self.starts_with_level && self.count == 2 => {
                self.is_tracing_span = true;
                details.number(OwnNumber::SpanId, expect(&mut value, UINT_VALUE << 3)?);
            }
            _ => return None,
        }
        Some(())
    }
}

#[inline(never)]
fn meaning_of_name(name: &[u8]) -> Meaning {
    let name = str::from_utf8(name).unwrap_or_default();
    Meaning::of(name, Key::is_own_written_out(name))
}
