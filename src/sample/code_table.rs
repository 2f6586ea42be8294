//! Puts the places in stacks into the session's table, where the encoder and a buffer's reader find them.

use std::collections::HashMap;

use super::symbols::{Function, Symbols};
use super::unwind::{Frame, Stack};
use crate::record::field::{Fields, Fixed, Out, text};
use crate::record::layout::{Header, Kind, Label, Tag};
use crate::record::registry;
use crate::record::table::Table;

/// Stands in for the outer frames of a stack that is cut.
const CUT: &str = "[cut]";
/// Stands inside the frames that were read after the moment of the sample.
const READ_LATER: &str = "[callers read later]";
const MAX_ADDRESSES: usize = 256 << 10;

/// The field of a stack's place ids.
pub(super) struct PlaceIds(Vec<u32>);

impl Fields for PlaceIds {
    fn words(&self, _: usize) -> usize {
        1 + self.0.len().div_ceil(2)
    }

    fn put(&self, out: &mut impl Out, _: usize) {
        out.word(Label::new(Tag::Stack, false, 8 * self.0.len().div_ceil(2), 0).0);
        let word = |pair: &[u32]| pair.iter().rfold(0, |word, id| word << 32 | u64::from(*id));
        self.0.chunks(2).for_each(|pair| out.word(word(pair)));
    }
}

pub(super) struct CodeTable<'a> {
    table: &'a Table,
    texts: HashMap<String, u32>,
    /// By the module's text and the functions. Addresses that show the same share a place.
    places: HashMap<Vec<[u64; 3]>, u32>,
    /// By the module's id and the address.
    addresses: HashMap<(usize, u64), u32>,
    cut: Option<u32>,
    read_later: Option<u32>,
    pub is_full: bool,
}

impl<'a> CodeTable<'a> {
    pub fn new(table: &'a Table) -> Self {
        let (texts, places, addresses) = Default::default();
        let (cut, read_later) = (None, None);
        let mut own = Self { table, texts, places, addresses, cut, read_later, is_full: false };
        [own.cut, own.read_later] = [CUT, READ_LATER].map(|name| {
            own.place(" [solco]", 0, &[Function { name: name.to_owned(), ..Function::default() }])
        });
        own
    }

    /// Leaves a quarter of the table to the callsites.
    fn append(
        &mut self,
        kind: Kind,
        number: u64,
        fields: impl Iterator<Item = impl Fields> + Clone,
    ) -> Option<()> {
        self.is_full |= self.table.used_words() > self.table.0.len() / 4 * 3
            || !registry::without_forks(|| {
                self.table.append(Header::new(kind, 0, 0), number, fields)
            });
        (!self.is_full).then_some(())
    }

    fn text(&mut self, new: &str) -> Option<u64> {
        if !self.texts.contains_key(new) && !new.is_empty() {
            self.append(Kind::CodeText, 0, [text(Tag::Text, new)].into_iter())?;
            self.texts.insert(new.to_owned(), self.texts.len() as u32 + 1);
        }
        Some(self.texts.get(new).copied().unwrap_or(0).into())
    }

    fn place(&mut self, module: &str, address: u64, functions: &[Function]) -> Option<u32> {
        let mut numbers = vec![[self.text(module)?, 0, 0]];
        for Function { name, file, line } in functions {
            numbers.push([self.text(name)?, self.text(file)?, (*line).into()]);
        }
        if let Some(id) = self.places.get(&numbers) {
            return Some(*id);
        }
        let fields = numbers.iter().map(|body| Fixed { tag: Tag::Unsigned, extra: 0, body: *body });
        self.append(Kind::CodePlace, address, fields)?;
        let id = self.places.len() as u32 + 1;
        self.places.insert(numbers, id);
        Some(id)
    }

    fn place_of(&mut self, frame: &Frame, symbols: &mut Symbols<'_>) -> Option<u32> {
        let Frame { module, address } = frame;
        if let Some(id) = self.addresses.get(&(module.id, *address)) {
            return Some(*id);
        }
        let path = if module.path.is_empty() { "[anonymous]" } else { &module.path };
        let id = self.place(
            &format!("{} {path}", module.build_id),
            *address,
            &symbols.functions_at(frame),
        )?;
        if self.addresses.len() >= MAX_ADDRESSES {
            self.addresses.clear();
        }
        self.addresses.insert((module.id, *address), id);
        Some(id)
    }

    /// Also returns whether the stack is cut, as it is at a place that the table has no room for.
    pub fn ids_of(&mut self, stack: &Stack, symbols: &mut Symbols<'_>) -> (PlaceIds, bool) {
        let mut ids: Vec<_> =
            stack.frames.iter().map_while(|it| self.place_of(it, symbols)).collect();
        let is_cut = stack.is_cut || ids.len() < stack.frames.len();
        if let Some((at, mark)) =
            stack.read_later_from.filter(|at| *at < ids.len()).zip(self.read_later)
        {
            ids.insert(at, mark);
        }
        ids.extend(self.cut.filter(|_| is_cut));
        (PlaceIds(ids), is_cut)
    }
}
