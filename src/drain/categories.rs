//! A category filter. `SessionBuilder::categories` gives its rules.

use std::sync::Arc;

use wildmatch::WildMatch;

use crate::Error;
use crate::encode::Filter;

/// A filter, with the text that it was parsed from.
#[derive(Clone)]
pub(crate) struct Categories {
    pub text: Arc<str>,
    pub wants: Filter,
}

/// What an output wants of the sampler, whatever its categories.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    /// Sampled stacks.
    pub stacks: bool,
    /// When threads run, wait for a CPU and sleep.
    pub thread_states: bool,
    /// The heap profile.
    pub heap: bool,
}

impl Wish {
    pub(crate) const ALL: Self = Self { stacks: true, thread_states: true, heap: true };
    /// The categories of the sampler's records.
    pub(crate) const STACKS: &str = "solco.stacks";
    pub(crate) const THREAD_STATES: &str = "solco.thread_states";
    pub(crate) const HEAP: &str = "solco.heap";

    /// The part that is about threads, which another process can sample too.
    pub fn of_threads(self) -> Self {
        Self { heap: false, ..self }
    }

    pub(crate) fn is_any(self) -> bool {
        self != Self::default()
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            stacks: self.stacks || other.stacks,
            thread_states: self.thread_states || other.thread_states,
            heap: self.heap || other.heap,
        }
    }
}

impl Categories {
    pub fn with(self, wish: Wish) -> Self {
        let wants = Arc::new(move |category: &str| match category {
            Wish::STACKS => wish.stacks,
            Wish::THREAD_STATES => wish.thread_states,
            Wish::HEAP => wish.heap,
            _ => (self.wants)(category),
        });
        Self { text: self.text, wants }
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self { text: text.trim().into(), wants: parse(text)? })
    }
}

struct Rule {
    pattern: WildMatch,
    excludes: bool,
    is_exact: bool,
    names_debug: bool,
}

fn starts_with(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

fn parse_rule(text: &str) -> Result<Rule, String> {
    let excludes = text.starts_with('-');
    let pattern = text.strip_prefix(['-', '+']).unwrap_or(text).trim_start();
    if pattern.is_empty() || pattern.starts_with(['-', '+']) {
        Err(format!("{text:?} needs one sign and then a category, as in \"-net\""))
    } else if pattern.starts_with('!') {
        Err(format!("write `-` to exclude, not the `!` of {text:?}"))
    } else if pattern.contains(|letter: char| letter.is_whitespace() || letter == ';') {
        Err(format!(
            "{text:?} could be one category or several: separate them with commas, or write `?` \
             for a space or semicolon in a name"
        ))
    } else if pattern.contains(['[', ']', '{', '}', '|', '=', '"', '\'']) {
        Err(format!("{text:?} has syntax that filters lack: use names, commas, `*`, `?` and `-`"))
    } else {
        let (is_exact, names_debug) =
            (!pattern.contains(['*', '?']), starts_with(pattern, "debug"));
        Ok(Rule {
            pattern: WildMatch::new_case_insensitive(pattern),
            excludes,
            is_exact,
            names_debug,
        })
    }
}

fn parse(filter: &str) -> Result<Filter, Error> {
    let patterns = filter.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
    let rules = patterns.map(parse_rule).collect::<Result<Vec<_>, _>>();
    let rules =
        rules.map_err(|why| Error::setting(format!("bad category filter {filter:?}: {why}")))?;
    let on_by_default = rules.iter().all(|rule| rule.excludes);
    Ok(Arc::new(move |category| {
        let is_debug = starts_with(category, "debug.");
        let applies = |rule: &&Rule| {
            (rule.excludes || rule.names_debug || !is_debug) && rule.pattern.matches(category)
        };
        let strongest =
            rules.iter().filter(applies).max_by_key(|rule| (rule.is_exact, rule.excludes));
        strongest.map_or(on_by_default && !is_debug, |rule| !rule.excludes)
    }))
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn chosen(filter: &str) -> String {
        let filter = parse(filter).unwrap();
        let all = ["db", "net", "net.poll", "Two words", "debug.net"];
        all.into_iter().filter(|category| filter(category)).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn chooses_categories() {
        for (filter, expected) in [
            ("", "db|net|net.poll|Two words"),
            ("*", "db|net|net.poll|Two words"),
            (" , ", "db|net|net.poll|Two words"),
            ("net", "net"),
            (" NET* , db, ", "db|net|net.poll"),
            ("*,-net", "db|net.poll|Two words"),
            ("- net*,*", "db|Two words"),
            ("-net*", "db|Two words"),
            ("-net*, +net.poll", "net.poll"),
            ("net,-net", ""),
            ("-*", ""),
            ("two?words", "Two words"),
            ("*net", "net"),
            ("d*", "db"),
            ("db, debug.*", "db|debug.net"),
            ("debug.*, -*.net", ""),
        ] {
            assert_eq!(chosen(filter), expected, "filter {filter:?}");
        }
    }

    #[test]
    fn says_what_is_wrong() {
        for (filter, hint) in [
            ("db,-", "needs one sign"),
            ("--db", "needs one sign"),
            ("!db", "write `-`"),
            ("db net", "separate them with commas"),
            ("db;net", "separate them with commas"),
            ("net=debug", "syntax that filters lack"),
            ("{db,net}", "syntax that filters lack"),
        ] {
            let message = parse(filter).err().unwrap().to_string();
            assert!(message.contains(hint) && message.contains(filter), "{message}");
        }
    }
}
