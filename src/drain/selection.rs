//! Which of the recorded events one output gets.
//!
//! The rings hold what any output wants. A record that this one does not want is blanked out in a
//! copy of its batch, so that positions stay as they are. A slice is taken or left whole, even if the
//! filter changes while it is open.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Categories;
use super::live::{OpenRecord, scope_id, span_id};
use crate::encode::{Batch, Catalog};
use crate::record::layout::{Header, Kind, Word, flag};
use crate::record::reader::Record;

/// solco's own counters are there because the session asked for them.
const OWN_CATEGORY: &str = "solco";

#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// `None` while the output has been alone, so that all that is recorded is for it.
    pub categories: Option<Categories>,
    /// Whether the output has no room, so that what it wants is lost.
    pub is_paused: bool,
    /// How many events were lost that way.
    pub lost: u64,
    /// By callsite id, less one.
    wanted: Vec<bool>,
    wants_all: bool,
    /// By id: the slices that were open at the last change, and that it would now treat otherwise.
    exceptions: Arc<HashMap<u64, bool>>,
    /// The callsites whose last frame mark was left out.
    missed_frames: HashSet<u32>,
}

fn slice_id(open: &OpenRecord) -> Option<u64> {
    match open.record().header.kind()? {
        Kind::ScopeBegin => Some(scope_id(open.ring, open.position)),
        Kind::SpanBegin | Kind::SpanEnd => Some(span_id(&open.record())),
        _ => None,
    }
}

impl Selection {
    pub fn of(categories: Categories, catalog: &Catalog) -> Self {
        let mut selection = Self { categories: Some(categories), ..Self::default() };
        selection.refresh(catalog);
        selection
    }

    /// Decides about the callsites that are new in `catalog`.
    pub fn refresh(&mut self, catalog: &Catalog) {
        self.wants_all |= self.wanted.is_empty();
        for site in catalog.sites().get(self.wanted.len()..).unwrap_or_default() {
            let category = site.category.text.as_str();
            let wants = |it: &Categories| category == OWN_CATEGORY || (it.wants)(category);
            let is_wanted = self.categories.as_ref().is_none_or(wants);
            self.wanted.push(is_wanted);
            self.wants_all &= is_wanted;
        }
    }

    /// What it becomes with other settings, while the slices in `open` stay as they are.
    pub fn changed<'a>(
        &self,
        change: impl FnOnce(&mut Self),
        open: impl Iterator<Item = &'a OpenRecord>,
        catalog: &Catalog,
    ) -> Self {
        let (categories, is_paused) = (self.categories.clone(), self.is_paused);
        let mut new = Self { categories, is_paused, ..Self::default() };
        change(&mut new);
        new.refresh(catalog);
        let differing = open.filter(|it| self.has(it) != new.has(it));
        new.exceptions =
            Arc::new(differing.filter_map(|it| Some((slice_id(it)?, self.has(it)))).collect());
        new
    }

    /// Takes over the settings of `new`, and keeps its own counts.
    pub fn adopt(&mut self, new: &Self) {
        let missed_frames = std::mem::take(&mut self.missed_frames);
        *self = Self { lost: self.lost, missed_frames, ..new.clone() };
    }

    /// An unknown callsite's events go on to the encoder, which counts them as lost.
    fn wants(&self, header: Header) -> bool {
        self.wanted.get((header.callsite() as usize).wrapping_sub(1)).is_none_or(|it| *it)
    }

    pub fn takes_all(&self) -> bool {
        (self.wants_all || self.wanted.is_empty())
            && !self.is_paused
            && self.exceptions.is_empty()
            && self.missed_frames.is_empty()
    }

    /// Whether the output has been given this record.
    pub fn has(&self, open: &OpenRecord) -> bool {
        if self.takes_all() || open.is(Kind::ThreadStart) || open.is(Kind::ScopeArgs) {
            return true;
        }
        let exception = slice_id(open).and_then(|id| self.exceptions.get(&id)).copied();
        exception.unwrap_or(!self.is_paused && self.wants(open.record().header))
    }

    /// The output's part of `batch`, which is put into `copy` if it is not all of it.
    #[inline]
    pub fn apply<'a>(&mut self, batch: Batch<'a>, copy: &'a mut Vec<Word>) -> Batch<'a> {
        if self.takes_all() {
            return batch;
        }
        batch.words.clone_into(copy);
        self.blank_out(copy, batch.position);
        Batch { words: copy, ..batch }
    }

    pub fn blank_out(&mut self, words: &mut [Word], position: u64) {
        // The encoder would ignore the ends of skipped scopes too, but only on its slow path.
        let (mut at, mut skipped_scopes) = (0, Vec::new());
        while let Some(record) = Record::first(&words[at..]) {
            let (mut header, length) = (record.header, record.header.words());
            let is_kept = match header.kind() {
                None | Some(Kind::ThreadStart | Kind::ThreadEnd | Kind::ScopeArgs) => true,
                Some(Kind::ScopeEnd) => skipped_scopes.pop_if(|end| *end == header).is_none(),
                Some(Kind::Wait) => !self.is_paused,
                Some(Kind::SpanBegin | Kind::SpanEnd)
                    if self.exceptions.contains_key(&span_id(&record)) =>
                {
                    self.exceptions[&span_id(&record)]
                }
                Some(kind) => {
                    let is_wanted = self.wants(header);
                    let is_event = !matches!(kind, Kind::SpanEnd | Kind::GpuCounter);
                    self.lost += u64::from(is_wanted && self.is_paused && is_event);
                    is_wanted && !self.is_paused
                }
            };
            if header.is(Kind::Frame) && !is_kept {
                self.missed_frames.insert(header.callsite());
            } else if header.is(Kind::Frame) && self.missed_frames.remove(&header.callsite()) {
                header = header.with_flags(flag::AFTER_GAP);
            } else if header.is(Kind::ScopeBegin) && !is_kept {
                skipped_scopes.push(Header::scope_end(position.wrapping_add(at as u64)));
            }
            let skipped = Header::new(Kind::Skipped, 0, 0).with_words(length);
            words[at] = if is_kept { header } else { skipped }.0.to_ne_bytes();
            at += length;
        }
    }
}
