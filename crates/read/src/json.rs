//! Cuts a file of Chrome's JSON into its events, in bounded memory.
//!
//! The file is a list of events, or an object that has one under `traceEvents`. Its closing brackets may be missing.

use std::io::Read;

use serde::de::IgnoredAny;
use solco_format::wire::Damage;

use crate::contents::BYTE_ORDER_MARK;
use crate::packets::MAX_PACKET_BYTES;
use crate::window::{Stop, Window};

const MALFORMED: Damage = Damage("its JSON is malformed");

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    InObject,
    InEvents,
    End,
}

pub(crate) struct JsonReader {
    window: Window,
    place: Place,
    is_object: bool,
    /// The offset after the latest event, or after the bracket that opens them.
    whole_bytes: u64,
    /// Whether it has kernel events or samples beside its events.
    pub has_other_data: bool,
}

impl JsonReader {
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        let window = Window::new(input);
        Self {
            window,
            place: Place::Start,
            is_object: false,
            whole_bytes: 0,
            has_other_data: false,
        }
    }

    pub fn offset(&self) -> u64 {
        self.whole_bytes
    }

    /// Visits the next events, until they reach the offset `until`. Returns false at the end.
    pub fn visit(
        &mut self,
        until: u64,
        mut visit: impl FnMut(&str) -> Result<(), Damage>,
    ) -> Result<bool, Stop> {
        while self.whole_bytes < until {
            match (self.place, self.next_sign()?) {
                (_, None) | (Place::End, _) if self.whole_bytes == 0 => {
                    return Err(Damage("its JSON has no `traceEvents`").into());
                }
                (_, None) => return Ok(false),
                (Place::Start, Some(b'{')) => {
                    self.is_object = true;
                    self.pass_sign(Place::InObject);
                }
                (Place::Start, Some(b'[')) => self.open_events(),
                (Place::Start, _) if self.window.unused().starts_with(BYTE_ORDER_MARK) => {
                    self.window.consume(BYTE_ORDER_MARK.len());
                }
                (Place::InObject | Place::InEvents, Some(b',')) => self.window.consume(1),
                (Place::InObject, Some(b'"')) => self.entry()?,
                (Place::InObject, Some(b'}')) => self.pass_sign(Place::End),
                (Place::InEvents, Some(b'{')) => {
                    let length = self.value_length()?;
                    visit(&String::from_utf8_lossy(&self.window.unused()[..length]))?;
                    self.window.consume(length);
                    self.whole_bytes = self.window.offset();
                }
                (Place::InEvents, Some(b']')) => {
                    self.pass_sign(if self.is_object { Place::InObject } else { Place::End });
                }
                _ => return Err(MALFORMED.into()),
            }
        }
        Ok(true)
    }

    fn pass_sign(&mut self, next: Place) {
        self.window.consume(1);
        self.place = next;
    }

    fn open_events(&mut self) {
        self.pass_sign(Place::InEvents);
        self.whole_bytes = self.window.offset();
    }

    /// Passes over a key and its value, unless those are the events.
    fn entry(&mut self) -> Result<(), Stop> {
        let length = self.value_length()?;
        let key = &self.window.unused()[..length];
        let has_events = key == br#""traceEvents""#;
        let has_data = key == br#""systemTraceEvents""# || key == br#""samples""#;
        self.window.consume(length);
        if self.next_sign()? != Some(b':') {
            return Err(MALFORMED.into());
        }
        self.window.consume(1);
        if self.next_sign()? == Some(b'[') && has_events {
            self.open_events();
        } else {
            let length = self.value_length()?;
            self.has_other_data |= has_data && length > "null".len();
            self.window.consume(length);
        }
        Ok(())
    }

    /// Passes over white space.
    fn next_sign(&mut self) -> Result<Option<u8>, Stop> {
        loop {
            let unused = self.window.unused();
            let rest = unused.trim_ascii_start();
            let sign = rest.first().copied();
            self.window.consume(unused.len() - rest.len());
            if sign.is_some() || !self.window.fill()? {
                return Ok(sign);
            }
        }
    }

    /// Brings all of the next value into the window.
    fn value_length(&mut self) -> Result<usize, Stop> {
        loop {
            let unused = self.window.unused();
            let mut values = serde_json::Deserializer::from_slice(unused).into_iter::<IgnoredAny>();
            let length = match values.next() {
                Some(Ok(_)) => Some(values.byte_offset()),
                // It calls a number malformed that stops at its sign or its point.
                Some(Err(error)) if !error.is_eof() && !ends_at(&error, unused) => {
                    return Err(MALFORMED.into());
                }
                _ => None,
            };
            // A number may go on beyond the window.
            if let Some(length) = length.filter(|it| *it < unused.len()) {
                return Ok(length);
            } else if unused.len() > MAX_PACKET_BYTES {
                return Err(Damage("a value in its JSON is over 64 MiB").into());
            } else if !self.window.fill()? {
                return length.ok_or(Damage("it is cut short inside an event").into());
            }
        }
    }
}

/// Whether the error is at the last of `bytes`.
fn ends_at(error: &serde_json::Error, bytes: &[u8]) -> bool {
    let lines = bytes.split(|byte| *byte == b'\n');
    let (index, last) = lines.enumerate().last().unwrap_or_default();
    (error.line(), error.column()) >= (index + 1, last.len())
}
