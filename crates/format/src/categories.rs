//! The grammar of category filters. `SessionBuilder::categories` gives its rules.

use wildmatch::WildMatch;

#[derive(Clone)]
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

/// Chooses categories, in a recording and in a trace that is read.
#[derive(Clone)]
pub struct CategoryFilter {
    rules: Vec<Rule>,
    is_on_by_default: bool,
}

impl CategoryFilter {
    /// The error is a sentence that quotes `filter`.
    pub fn parse(filter: &str) -> Result<Self, String> {
        let patterns = filter.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
        let rules = patterns.map(parse_rule).collect::<Result<Vec<_>, _>>();
        let rules = rules.map_err(|why| format!("bad category filter {filter:?}: {why}"))?;
        Ok(Self { is_on_by_default: rules.iter().all(|rule| rule.excludes), rules })
    }

    /// Whether it chooses `category`.
    pub fn matches(&self, category: &str) -> bool {
        let is_debug = starts_with(category, "debug.");
        let applies = |rule: &&Rule| {
            (rule.excludes || rule.names_debug || !is_debug) && rule.pattern.matches(category)
        };
        let strongest =
            self.rules.iter().filter(applies).max_by_key(|rule| (rule.is_exact, rule.excludes));
        strongest.map_or(self.is_on_by_default && !is_debug, |rule| !rule.excludes)
    }
}

#[cfg(test)]
mod tests {
    use super::CategoryFilter;

    fn chosen(filter: &str) -> String {
        let filter = CategoryFilter::parse(filter).unwrap();
        let all = ["db", "net", "net.poll", "Two words", "debug.net"];
        all.into_iter().filter(|category| filter.matches(category)).collect::<Vec<_>>().join("|")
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
            let message = CategoryFilter::parse(filter).err().unwrap();
            assert!(message.contains(hint) && message.contains(filter), "{message}");
        }
    }
}
