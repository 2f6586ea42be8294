//! The options that choose a part of a trace.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use solco_format::categories::CategoryFilter;
use solco_read::{Slice, StackSample, Thread};
use wildmatch::WildMatch;

use crate::terminal::parse_time;

#[derive(Clone, clap::Args)]
pub struct CategoryOption {
    /// Only these categories, such as "net.*,-net.poll"
    #[arg(
        short,
        long,
        visible_alias = "categories",
        value_name = "FILTER",
        allow_hyphen_values = true
    )]
    category: Vec<String>,
}

/// Without a filter it has all, even those that a recording leaves out by default.
#[derive(Default)]
pub struct Categories(Option<CategoryFilter>);

impl CategoryOption {
    pub fn parse(&self) -> Result<Categories> {
        let filter =
            (!self.category.is_empty()).then(|| CategoryFilter::parse(&self.category.join(",")));
        Ok(Categories(filter.transpose().map_err(anyhow::Error::msg)?))
    }
}

impl Categories {
    #[inline]
    pub fn matches(&self, category: &str) -> bool {
        self.0.as_ref().is_none_or(|filter| filter.matches(category))
    }
}

#[derive(Clone, clap::Args)]
#[group(id = "filter")]
pub struct Options {
    /// Only these names, with * and ? as wildcards. It may be repeated
    #[arg(long, value_name = "PATTERN")]
    name: Vec<String>,
    #[command(flatten)]
    categories: CategoryOption,
    /// Only what is on the threads with this name or tid. It may be repeated
    #[arg(short, long, value_name = "PATTERN")]
    thread: Vec<String>,
    /// Only what starts this long after the trace does, or later
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// Only what starts less than this long after the trace does
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
}

/// Letter case does not count.
struct Patterns(Vec<WildMatch>);

impl Patterns {
    fn any_of(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|it| WildMatch::new_case_insensitive(it)).collect())
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|it| it.matches(text))
    }
}

pub struct Filter {
    names: Patterns,
    categories: Categories,
    threads: Patterns,
    /// On the boot clock.
    times: Range<u64>,
    has_all: bool,
}

/// What `--from` and `--to` mean in a trace whose first event is at `start`.
pub fn time_range(start: u64, from: Option<Duration>, to: Option<Duration>) -> Result<Range<u64>> {
    ensure!(to.is_none_or(|to| to > from.unwrap_or_default()), "--to must be later than --from");
    let time =
        |after: Duration| start.saturating_add(after.as_nanos().try_into().unwrap_or(u64::MAX));
    Ok(from.map_or(0, time)..to.map_or(u64::MAX, time))
}

impl Options {
    pub fn with_names(&self, more: &[String]) -> Self {
        Self { name: [&self.name, more].concat(), ..self.clone() }
    }

    /// `start` is the time of the trace's first event.
    pub fn for_trace(&self, start: u64) -> Result<Filter> {
        Ok(Filter {
            names: Patterns::any_of(&self.name),
            categories: self.categories.parse()?,
            threads: Patterns::any_of(&self.thread),
            has_all: self.from.or(self.to).is_none()
                && [&self.name, &self.thread, &self.categories.category]
                    .iter()
                    .all(|it| it.is_empty()),
            times: time_range(start, self.from, self.to)?,
        })
    }
}

impl Filter {
    pub fn names_threads(&self) -> bool {
        !self.threads.0.is_empty()
    }

    pub fn has_all(&self) -> bool {
        self.has_all
    }

    pub fn is_only_of_times(&self) -> bool {
        !self.names_threads() && self.is_inside(None)
    }

    #[inline]
    pub fn has_place(&self, time: u64, thread: Option<&Thread>) -> bool {
        self.has_time_and_thread(time, thread.map(|it| (&*it.name, it.tid)))
    }

    /// `thread` is a name and a tid.
    #[inline]
    pub fn has_time_and_thread(&self, time: u64, thread: Option<(&str, u64)>) -> bool {
        let is_named = |(name, tid): (&str, u64)| {
            self.threads.matches(name) || self.threads.matches(&tid.to_string())
        };
        self.times.contains(&time) && (!self.names_threads() || thread.is_some_and(is_named))
    }

    #[inline]
    pub fn has_name(&self, name: &str, category: &str) -> bool {
        self.names.matches(name) && self.categories.matches(category)
    }

    /// Whether `slice` or one of its ancestors has one of the names and categories, if there are any.
    pub fn is_inside(&self, slice: Option<&Slice>) -> bool {
        let mut slices = std::iter::successors(slice, |slice| slice.parent());
        let takes_all = self.names.0.is_empty() && self.categories.0.is_none();
        takes_all || slices.any(|it| self.has_name(it.name(), it.category()))
    }

    pub fn has_sample(&self, sample: &StackSample) -> bool {
        self.has_place(sample.time, Some(sample.thread())) && self.is_inside(sample.slice())
    }

    /// All but the name.
    #[inline]
    pub fn has_surroundings_of(&self, slice: &Slice) -> bool {
        self.has_place(slice.start(), slice.thread()) && self.categories.matches(slice.category())
    }

    #[inline]
    pub fn has(&self, slice: &Slice) -> bool {
        self.has_all || self.has_all_of(slice)
    }

    #[inline(never)]
    fn has_all_of(&self, slice: &Slice) -> bool {
        self.has_surroundings_of(slice)
            && (self.names.matches(slice.name())
                || self.names.matches(&crate::names::name_of(slice)))
    }
}
