//! The callsite table, parsed, with the interning ids that every sequence uses for it.

use std::borrow::Cow;
use std::collections::HashMap;

use solco_format::hash::hash;
use solco_format::vocabulary;

use super::own_keys::{OwnKeys, RESERVED_IIDS};
use crate::record::layout::{Kind, Tag};
use crate::record::reader::Record;
use crate::record::table::Table;

/// Text with its interning id.
pub(crate) struct Interned {
    pub iid: u64,
    pub text: String,
}

/// A callsite. Its id is also the interning id of its location.
pub(crate) struct SiteInfo {
    pub id: u32,
    pub category: Interned,
    /// Empty if each event brings its own.
    pub name: String,
    pub keys: Vec<Interned>,
    pub file: String,
    pub line: u32,
    pub module: String,
    pub(super) title_hash: u64,
    pub(super) own_keys: OwnKeys,
}

impl SiteInfo {
    /// The name of one of its events.
    pub fn name_of<'a>(&'a self, record: &Record<'a>) -> Cow<'a, str> {
        record.field(Tag::Name).map_or(self.title().into(), |name| name.text())
    }

    /// Whether it is the sampler's, whose slices are not the program's.
    pub fn is_own(&self) -> bool {
        self.category.text.starts_with(vocabulary::OWN_PREFIX)
    }

    /// What to call the callsite, or an event of it that has no name.
    pub fn title(&self) -> &str {
        if self.name.is_empty() { &self.category.text } else { &self.name }
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    sites: Vec<SiteInfo>,
    /// The entries that stacks refer to.
    #[cfg(feature = "stacks")]
    pub code: super::samples::Code,
    words_read: usize,
    categories: HashMap<String, u64>,
    keys: HashMap<String, u64>,
}

fn intern(known: &mut HashMap<String, u64>, reserved: u64, text: String) -> Interned {
    let next = reserved + known.len() as u64 + 1;
    Interned { iid: *known.entry(text.clone()).or_insert(next), text }
}

impl Catalog {
    /// Reads the entries added since the last call.
    pub fn refresh(&mut self, table: &Table) {
        for record in Record::all(&table.entries_after(self.words_read)) {
            self.words_read += record.header.words();
            if !record.header.is(Kind::Callsite) {
                #[cfg(feature = "stacks")]
                self.code.add(&record);
                continue;
            }
            let mut texts = record.fields.map(|field| field.text().into_owned());
            let [category, name, file, module] = [(); 4].map(|()| texts.next().unwrap_or_default());
            let mut site = SiteInfo {
                id: self.sites.len() as u32 + 1,
                category: intern(&mut self.categories, 0, category),
                keys: texts.map(|key| intern(&mut self.keys, RESERVED_IIDS, key)).collect(),
                line: record.time as u32,
                name,
                file,
                module,
                title_hash: 0,
                own_keys: OwnKeys::default(),
            };
            site.title_hash = hash(0, site.title().as_bytes());
            let keys = site.keys.iter().map(|key| key.text.as_bytes());
            site.own_keys = keys.fold(OwnKeys::default(), OwnKeys::beside);
            self.sites.push(site);
        }
    }

    /// In the order of their ids, which start at 1.
    pub fn sites(&self) -> &[SiteInfo] {
        &self.sites
    }

    #[inline]
    pub fn site(&self, id: u32) -> Option<&SiteInfo> {
        self.sites.get((id as usize).wrapping_sub(1))
    }
}
