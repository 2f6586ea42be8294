//! Puts the places in stacks into the session's table, where the encoder and a buffer's reader find them.

use std::collections::{HashMap, HashSet};

use solco_format::code::{CUT, Frame as Function};
use solco_stacks::symbols::Symbols;
use solco_stacks::unwind::{Frame, Stack};

use crate::record::field::{Fields, Fixed, Out, text};
use crate::record::layout::{Header, Kind, Label, Tag};
use crate::record::registry;
use crate::record::table::Table;

/// Stands inside the frames that were read after the moment of the sample.
const READ_LATER: &str = "[callers read later]";
const MAX_ADDRESSES: usize = 256 << 10;

/// The field of a stack's place ids.
pub(super) struct PlaceIds(pub Vec<u32>);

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

fn module_text(Frame { module, .. }: &Frame) -> String {
    let path = if module.path.is_empty() { "[anonymous]" } else { &module.path };
    format!("{} {path}", module.build_id)
}

pub(super) struct CodeTable<'a> {
    table: &'a Table,
    texts: HashMap<String, u32>,
    /// By the module's text and the functions. Addresses that show the same share a place.
    places: HashMap<Vec<[u64; 3]>, u32>,
    /// By the module's id and the address.
    addresses: HashMap<(u64, u64), u32>,
    /// By their places.
    #[cfg(feature = "heap")]
    stacks: HashMap<Vec<u32>, u32>,
    cut: Option<u32>,
    read_later: Option<u32>,
    pub is_full: bool,
}

impl<'a> CodeTable<'a> {
    pub fn new(table: &'a Table) -> Self {
        let (texts, places, addresses) = Default::default();
        let (cut, read_later) = (None, None);
        let mut own = Self {
            table,
            texts,
            places,
            addresses,
            #[cfg(feature = "heap")]
            stacks: HashMap::new(),
            cut,
            read_later,
            is_full: false,
        };
        [own.cut, own.read_later] =
            [CUT, READ_LATER].map(|name| own.place(" [solco]", 0, &[Function::named(name)]));
        // While there is room for it.
        #[cfg(feature = "heap")]
        own.cut_stack();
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
        for Function { function: name, file, line } in functions {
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

    fn place_of(&mut self, frame: &Frame, symbols: &mut Symbols) -> Option<u32> {
        let Frame { module, address } = frame;
        if let Some(id) = self.addresses.get(&(module.id, *address)) {
            return Some(*id);
        }
        let id = self.place(&module_text(frame), *address, &symbols.functions_at(frame))?;
        if self.addresses.len() >= MAX_ADDRESSES {
            self.addresses.clear();
        }
        // The same build may be loaded again and then have names, and a JIT uses addresses again.
        if !module.is_volatile() {
            self.addresses.insert((module.id, *address), id);
        }
        Some(id)
    }

    pub fn forget_modules_but(&mut self, ids: &HashSet<u64>) {
        self.addresses.retain(|(module, _), _| ids.contains(module));
    }

    /// Also returns whether the stack is cut, as it is at a place that the table has no room for.
    pub fn ids_of(&mut self, stack: &Stack, symbols: &mut Symbols) -> (PlaceIds, bool) {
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

/// The heap profile's stacks are entries too, since its records last.
#[cfg(feature = "heap")]
impl CodeTable<'_> {
    /// How far from the inside of a stack the allocator's frames can be, in a debug build too.
    const ALLOCATOR_FRAMES: usize = 12;
    const SHORT_STACK_PLACES: usize = 12;

    /// The places of `stack`, without the functions up to the outermost one that `is_left_out`.
    pub fn ids_outside(
        &mut self,
        stack: &Stack,
        is_left_out: fn(&Function) -> bool,
        symbols: &mut Symbols,
    ) -> Vec<u32> {
        let mut inner = stack.frames.iter().take(Self::ALLOCATOR_FRAMES).enumerate().rev();
        let border = inner.find_map(|(index, frame)| {
            let mut functions = symbols.functions_at(frame);
            let outside = functions.split_off(functions.iter().rposition(is_left_out)? + 1);
            let place = || self.place(&module_text(frame), frame.address, &outside);
            Some((index + 1, (!outside.is_empty()).then(place).flatten()))
        });
        let (skipped, first) = border.unwrap_or_default();
        let rest = Stack { frames: stack.frames[skipped..].to_vec(), ..*stack };
        first.into_iter().chain(self.ids_of(&rest, symbols).0.0).collect()
    }

    /// The innermost of `places`, and the mark of a cut.
    pub fn shortened(&self, places: &[u32]) -> Vec<u32> {
        let mark = self.cut.filter(|_| places.len() > Self::SHORT_STACK_PLACES);
        places.iter().copied().take(Self::SHORT_STACK_PLACES).chain(mark).collect()
    }

    /// The id of the stack of `places`. It adds one only while there are fewer than `most`.
    pub fn stack(&mut self, places: &[u32], most: usize) -> Option<u32> {
        if !self.stacks.contains_key(places) && self.stacks.len() < most {
            self.append(Kind::CodeStack, 0, [&PlaceIds(places.to_vec())].into_iter())?;
            self.stacks.insert(places.to_vec(), self.stacks.len() as u32 + 1);
        }
        self.stacks.get(places).copied()
    }

    /// The stack that is nothing but the mark of a cut.
    pub fn cut_stack(&mut self) -> Option<u32> {
        self.stack(&[self.cut?], usize::MAX)
    }
}
