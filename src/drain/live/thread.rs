//! The thread that owns a ring, and its open scopes.

use super::open_record::OpenRecord;
use crate::encode::scope_stack::{Begun, Ended, MAX_WAITING, ScopeStack};
use crate::record::layout::{Header, Kind, Tag, Word, flag};

#[derive(Default)]
pub(super) struct LiveThread {
    start: Option<OpenRecord>,
    scopes: ScopeStack<OpenRecord>,
    late_arguments: Vec<OpenRecord>,
}

impl Begun for OpenRecord {
    fn end(&self) -> Header {
        Header::scope_end(self.position)
    }
}

/// The scope and the key of a late argument.
fn place(argument: &OpenRecord) -> (Header, Option<(u64, &[Word])>) {
    let mut record = argument.record();
    (record.header.scope(), record.fields.next().map(|key| (key.label.0, key.body)))
}

impl LiveThread {
    pub fn all(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        let ScopeStack { nested, cut } = &self.scopes;
        self.start.iter().chain(nested).chain(cut).chain(&self.late_arguments)
    }

    /// A second start of the same thread only renames it.
    pub fn start(&mut self, start: OpenRecord, close: impl FnMut(OpenRecord)) {
        let id = |start: &OpenRecord| start.record().fields.next().map(|id| id.number());
        match &mut self.start {
            Some(first) if id(first) == id(&start) => first.words = start.words,
            _ => {
                self.exit(close);
                self.start = Some(start);
            }
        }
    }

    pub fn exit(&mut self, close: impl FnMut(OpenRecord)) {
        let Self { start, scopes, .. } = std::mem::take(self);
        start.into_iter().chain(scopes.nested).chain(scopes.cut).for_each(close);
    }

    pub fn begin(&mut self, begin: OpenRecord) {
        if begin.record().header.has(flag::CONTINUED) {
            self.scopes.add_cut(begin);
        } else if !self.scopes.is_full() {
            self.scopes.nested.push(begin);
        }
    }

    pub fn add_late(&mut self, argument: OpenRecord) {
        let new = place(&argument);
        self.late_arguments.retain(|old| place(old) != new);
        let is_open = self.scopes.find(new.0).is_some();
        if is_open && self.late_arguments.len() < MAX_WAITING {
            self.late_arguments.push(argument);
        }
    }

    /// Ends `scope` at `nanos`, and returns its begin. That cuts the scopes inside it.
    pub fn end(
        &mut self,
        scope: Header,
        nanos: u64,
        block: u64,
        mut close: impl FnMut(OpenRecord),
    ) -> Option<OpenRecord> {
        self.forget_late(scope);
        let (own, above) = match self.scopes.end(scope)? {
            Ended::Nested(own, above) => (own, above),
            Ended::Cut(own) => return Some(own),
        };
        for inner in above.into_iter().rev() {
            self.forget_late(inner.end());
            let mut rest = OpenRecord { block, ..inner.with_only(|tag| tag == Tag::Name) };
            let header = rest.record().header.with_flags(flag::CONTINUED);
            rest.words[..2].copy_from_slice(&[header.0, nanos].map(u64::to_ne_bytes));
            self.begin(rest);
            close(inner);
        }
        Some(own)
    }

    fn forget_late(&mut self, scope: Header) {
        self.late_arguments.retain(|argument| argument.record().header.scope() != scope);
    }
}

/// The late arguments that wait for the end of `begin`, among `records`.
pub(crate) fn late_arguments_of<'a>(
    begin: &OpenRecord,
    records: impl IntoIterator<Item = &'a OpenRecord>,
) -> impl Iterator<Item = &'a OpenRecord> {
    let (ring, scope) = (begin.ring, begin.end());
    records.into_iter().filter(move |it| {
        it.ring == ring && it.is(Kind::ScopeArgs) && it.record().header.scope() == scope
    })
}
