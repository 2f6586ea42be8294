//! The thread that owns a ring, and its open scopes. It follows the encoder's rules for them.

use super::open_record::OpenRecord;
use crate::encode::{MAX_DEPTH, MAX_WAITING};
use crate::record::layout::{Header, Kind, Tag, Word, flag};

#[derive(Default)]
pub(super) struct LiveThread {
    start: Option<OpenRecord>,
    /// From the outside in.
    scopes: Vec<OpenRecord>,
    /// Scopes that outlived the scope around them, and go on in tracks of their own.
    cut: Vec<OpenRecord>,
    late_arguments: Vec<OpenRecord>,
}

fn identity(begin: &OpenRecord) -> Header {
    Header::scope_end(begin.position)
}

/// The scope and the key of a late argument.
fn place(argument: &OpenRecord) -> (Header, Option<(u64, &[Word])>) {
    let mut record = argument.record();
    (record.header.scope(), record.fields.next().map(|key| (key.label.0, key.body)))
}

impl LiveThread {
    pub fn all(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        self.start.iter().chain(&self.scopes).chain(&self.cut).chain(&self.late_arguments)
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
        let Self { start, scopes, cut, .. } = std::mem::take(self);
        start.into_iter().chain(scopes).chain(cut).for_each(close);
    }

    pub fn begin(&mut self, begin: OpenRecord) {
        let (list, most) = match begin.record().header.has(flag::CONTINUED) {
            true => (&mut self.cut, MAX_WAITING),
            false => (&mut self.scopes, MAX_DEPTH),
        };
        list.extend((list.len() < most).then_some(begin));
    }

    pub fn add_late(&mut self, argument: OpenRecord) {
        let new = place(&argument);
        self.late_arguments.retain(|old| place(old) != new);
        let is_open = self.scopes.iter().rev().chain(&self.cut).any(|it| identity(it) == new.0);
        if is_open && self.late_arguments.len() < MAX_WAITING {
            self.late_arguments.push(argument);
        }
    }

    /// Ends `scope` at `nanos`, and returns its begin. That cuts the scopes inside it.
    pub fn end(
        &mut self,
        scope: Header,
        (nanos, block): (u64, u64),
        mut close: impl FnMut(OpenRecord),
    ) -> Option<OpenRecord> {
        self.forget_late(scope);
        let Some(depth) = self.scopes.iter().rposition(|it| identity(it) == scope) else {
            let index = self.cut.iter().position(|it| identity(it) == scope)?;
            return Some(self.cut.swap_remove(index));
        };
        for inner in self.scopes.split_off(depth + 1).into_iter().rev() {
            self.forget_late(identity(&inner));
            let mut rest = OpenRecord { block, ..inner.with_only(|tag| tag == Tag::Name) };
            let header = rest.record().header.with_flags(flag::CONTINUED);
            rest.words[..2].copy_from_slice(&[header.0, nanos].map(u64::to_ne_bytes));
            self.begin(rest);
            close(inner);
        }
        self.scopes.pop()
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
    let (ring, scope) = (begin.ring, identity(begin));
    records.into_iter().filter(move |it| {
        it.ring == ring && it.is(Kind::ScopeArgs) && it.record().header.scope() == scope
    })
}
