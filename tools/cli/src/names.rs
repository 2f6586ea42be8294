//! The rows of a table: one for each name and category, up to a limit.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;
use solco_format::vocabulary::{self, category, prefix};
use solco_read::{OwnNumber, Role, Slice, SliceDetails, SliceKind};

const MAX_ROWS: usize = 10_000;
const MAX_NAME_BYTES: usize = 2048;
const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
pub struct RowName {
    pub name: String,
    pub category: String,
    /// What else tells rows apart, such as `KEY=VALUE` with `--group-by`. The JSON leaves it out if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

/// The name of a slice in a table.
#[inline]
pub fn name_of(slice: &Slice) -> Cow<'_, str> {
    match slice.kind() {
        SliceKind::GpuStage => format!("GPU: {}", slice.name()).into(),
        _ if is_poll_of_tracing_span(slice) => format!("{}{}", prefix::POLL, slice.name()).into(),
        _ => slice.name().into(),
    }
}

/// It has the name of its bar, unlike the poll of one of solco's tasks.
#[inline]
pub fn is_poll_of_tracing_span(slice: &Slice) -> bool {
    slice.kind() == SliceKind::Poll && slice.own_number(OwnNumber::TaskId).is_none()
}

/// Whether it stands for one call of what it is named after.
#[inline]
pub fn is_call(slice: &Slice) -> bool {
    match slice.kind() {
        SliceKind::Instant => false,
        SliceKind::Poll => !is_poll_of_tracing_span(slice),
        SliceKind::Task | SliceKind::Span => slice.role() == Role::Plain,
        _ => true,
    }
}

/// Whether it is about the recording, or about a thread that has nothing to do.
#[inline]
pub fn is_no_work(slice: &Slice) -> bool {
    matches!(slice.category().strip_prefix("solco").map(str::as_bytes), Some([] | [b'.', ..]))
        || (slice.category(), slice.name()) == (category::TOKIO, vocabulary::PARK)
}

#[inline]
pub fn nanos(slice: &Slice) -> Option<u64> {
    slice.duration().map(|duration| duration.as_nanos() as u64)
}

/// The arguments that the program gave a slice, as `key=value`.
pub fn arguments_of(slice: &Slice) -> String {
    let pairs: Vec<_> =
        slice.users_arguments().iter().map(|(key, value)| format!("{key}={value}")).collect();
    pairs.join(" ")
}

/// Remembers something that follows from a name and a category, without looking at those.
pub struct BySite<T>(Vec<Option<(u64, T)>>);

/// The same for slices with the same name in a table and the same category.
#[inline]
pub fn site_of(slice: &Slice) -> u64 {
    2 * slice.site_id() + u64::from(is_poll_of_tracing_span(slice))
}

impl<T> Default for BySite<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> BySite<T> {
    const SLOTS: u64 = 1 << 14;

    #[inline]
    pub fn get(&self, site: u64) -> Option<T> {
        self.0
            .get((site % Self::SLOTS) as usize)?
            .filter(|(known, _)| *known == site)
            .map(|(_, value)| value)
    }

    #[cold]
    pub fn set(&mut self, site: u64, value: T) -> T {
        let slot = (site % Self::SLOTS) as usize;
        self.0.resize(self.0.len().max(slot + 1), None);
        self.0[slot] = Some((site, value));
        value
    }

    #[inline]
    pub fn get_or(&mut self, site: u64, find: impl FnOnce() -> T) -> T {
        self.get(site).unwrap_or_else(|| self.set(site, find()))
    }
}

pub struct Rows<T> {
    /// By a hash of the name, so that looking one up copies nothing. A clash moves on to the next hash.
    indices: HashMap<u64, usize>,
    rows: Vec<(RowName, T)>,
    max_rows: usize,
    name_bytes: usize,
    by_site: BySite<usize>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self::with_room(MAX_ROWS)
    }
}

impl<T: Default> Rows<T> {
    #[inline]
    pub fn index(&mut self, name: &str, category: &str, group: Option<&str>) -> usize {
        let mut hash = self.indices.hasher().hash_one((name, category, group));
        while let Some(&index) = self.indices.get(&hash) {
            let known = &self.rows[index].0;
            if (&*known.name, &*known.category, known.group.as_deref()) == (name, category, group) {
                return index;
            }
            hash = hash.wrapping_add(1);
        }
        self.add(hash, name, category, group)
    }

    #[cold]
    fn add(&mut self, hash: u64, name: &str, category: &str, group: Option<&str>) -> usize {
        const TOO_LONG: &str = "(names over 2 KiB)";
        const TOO_MANY: &str = "(names beyond the first 10,000)";
        if [name, category, group.unwrap_or_default()]
            .iter()
            .any(|text| text.len() > MAX_NAME_BYTES)
        {
            return self.index(TOO_LONG, "", None);
        } else if self.is_full() && (name, category, group) != (TOO_MANY, "", None) {
            return self.index(TOO_MANY, "", None);
        }
        let name =
            RowName { name: name.into(), category: category.into(), group: group.map(Into::into) };
        self.name_bytes += name.name.len() + name.category.len();
        self.indices.insert(hash, self.rows.len());
        self.rows.push((name, T::default()));
        self.rows.len() - 1
    }

    #[inline]
    pub fn row(&mut self, name: &str, category: &str, group: Option<&str>) -> &mut T {
        let index = self.index(name, category, group);
        &mut self.rows[index].1
    }

    #[inline]
    pub fn of(&mut self, slice: &Slice) -> &mut T {
        self.in_group(slice, None)
    }

    #[inline]
    pub fn in_group(&mut self, slice: &Slice, group: Option<String>) -> &mut T {
        let index = self.index_in_group(slice, group);
        self.at(index)
    }

    #[inline]
    pub fn index_in_group(&mut self, slice: &Slice, group: Option<String>) -> usize {
        let known = self.by_site.get(site_of(slice)).filter(|_| group.is_none());
        known.unwrap_or_else(|| self.look_up(slice, group))
    }

    #[inline(never)]
    fn look_up(&mut self, slice: &Slice, group: Option<String>) -> usize {
        let index = self.index(&name_of(slice), slice.category(), group.as_deref());
        if group.is_some() { index } else { self.by_site.set(site_of(slice), index) }
    }

    #[inline]
    pub fn at(&mut self, index: usize) -> &mut T {
        &mut self.rows[index].1
    }
}

impl<T> Rows<T> {
    pub fn with_room(max_rows: usize) -> Self {
        Self {
            indices: HashMap::default(),
            rows: Vec::new(),
            max_rows,
            name_bytes: 0,
            by_site: BySite::default(),
        }
    }

    /// Whether further names share one row.
    pub fn is_full(&self) -> bool {
        self.rows.len() >= self.max_rows || self.name_bytes >= MAX_BYTES
    }

    pub fn name(&self, index: usize) -> &RowName {
        &self.rows[index].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &(RowName, T)> + Clone {
        self.rows.iter()
    }

    pub fn into_vec(self) -> Vec<(RowName, T)> {
        self.rows
    }
}

/// Gives each row's title: its name, with the category if another row has the same name in another.
pub fn titles<'a>(names: impl Iterator<Item = &'a RowName>) -> impl Fn(&RowName) -> String {
    let mut categories = HashMap::<&str, Option<&str>>::default();
    for RowName { name, category, .. } in names {
        categories.entry(name).or_insert(Some(category)).take_if(|first| first != category);
    }
    move |row| {
        let is_shared = categories.get(&*row.name) == Some(&None);
        let category = if is_shared { format!(" ({})", row.category) } else { String::new() };
        let group = row.group.as_ref().map(|it| format!("  {it}")).unwrap_or_default();
        format!("{}{category}{group}", row.name)
    }
}
