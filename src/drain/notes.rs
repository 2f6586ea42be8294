//! Why the live state may be only a part of the truth, in words for whoever reads it.

use std::collections::BTreeSet;

use super::Categories;
use super::live::OpenRecord;
use crate::record::layout::Kind;
use crate::record::registry;

/// Notes must stay short, since each checkpoint has them.
const MAX_NAMED: usize = 6;
const MAX_NAME_CHARACTERS: usize = 40;

/// What a `Kind::Note` record is about. Buffers store these numbers.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    OpenSlices = 1,
    Counters = 2,
    /// The text is the history's own filter, and the rings may hold other categories too.
    Filter = 3,
    /// In place of a text it has a `LockPicture`.
    Locks = 4,
    /// The text is a `SamplerRequest`.
    Sampled = 5,
    Gap = 6,
}

impl Topic {
    pub fn note(self, text: &str) -> OpenRecord {
        OpenRecord::note(self as u32, text.as_bytes())
    }

    pub fn is_of(self, record: &OpenRecord) -> bool {
        record.is(Kind::Note) && record.record().header.callsite() == self as u32
    }

    /// The texts of its notes among `records`.
    pub fn texts(self, records: &[OpenRecord]) -> impl Iterator<Item = String> {
        let notes = records.iter().filter(move |it| self.is_of(it)).map(OpenRecord::record);
        notes.filter_map(|mut note| Some(note.fields.next()?.text().into_owned()))
    }
}

fn listed(categories: &BTreeSet<&str>) -> String {
    let short = |name: &&str| name.chars().take(MAX_NAME_CHARACTERS).collect::<String>();
    let names: Vec<_> = categories.iter().take(MAX_NAMED).map(short).collect();
    match categories.len().saturating_sub(MAX_NAMED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// The categories that the program has reached while they were off, and that are still off or not.
pub(super) fn categories_left_out(is_still_off: bool) -> BTreeSet<&'static str> {
    let chosen = registry::categories_left_out().filter(|(_, is_off)| *is_off == is_still_off);
    chosen.map(|(category, _)| category).collect()
}

fn left_out(is_still_off: bool) -> Option<String> {
    Some(categories_left_out(is_still_off)).filter(|it| !it.is_empty()).map(|it| listed(&it))
}

pub(crate) fn about_earlier_slices() -> Option<String> {
    Some(format!(
        "slices that began before the session, or while their category was off, are missing; that \
         may affect: {}",
        left_out(false)?
    ))
}

pub(super) fn about_categories() -> Vec<OpenRecord> {
    let now = left_out(true)
        .map(|it| format!("these categories are off, so their slices are missing: {it}"));
    let texts = about_earlier_slices().into_iter().chain(now);
    texts.map(|text| Topic::OpenSlices.note(&text)).collect()
}

pub(crate) fn about_filter(categories: &Categories) -> OpenRecord {
    Topic::Filter.note(&categories.text)
}

/// For a trace that starts in the middle of its session.
pub(crate) fn about_starts_not_kept(count: u64) -> Option<String> {
    (count != 0).then(|| {
        format!("the starts of {count} open slices found no room, so old slices may be missing or misnested")
    })
}
