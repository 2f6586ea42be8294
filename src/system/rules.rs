//! Which categories a consumer's `track_event_config` asks for.
//!
//! Exact names are tried first, then `prefix*`, then `*`. In each round the order is enabled
//! categories, disabled categories, disabled tags, enabled tags. The first match decides, and a
//! category that nothing matches is on. This is the order of Perfetto's C++ SDK.

use std::sync::Arc;

use solco_format::proto::TrackEventConfig;

use crate::encode::Filter;

#[derive(Clone, Copy, PartialEq)]
enum Round {
    Exact,
    Prefix,
    Everything,
}

/// solco's categories have no declared tags. Those that are off by default get Perfetto's tag for
/// that.
pub(super) fn tag_of(category: &str) -> Option<&'static str> {
    category.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("debug.")).then_some("debug")
}

fn matches(patterns: &[String], name: &str, round: Round) -> bool {
    patterns.iter().any(|pattern| match pattern.split_once('*') {
        None => round == Round::Exact && pattern == name,
        Some(("", _)) => round == Round::Everything,
        Some((prefix, _)) => round == Round::Prefix && name.starts_with(prefix),
    })
}

fn is_on(config: &TrackEventConfig, category: &str) -> bool {
    let verdict = |round| {
        let rules = [
            (&config.enabled_categories, Some(category), true),
            (&config.disabled_categories, Some(category), false),
            (&config.disabled_tags, tag_of(category), false),
            (&config.enabled_tags, tag_of(category), true),
        ];
        rules
            .into_iter()
            .find_map(|(patterns, name, on)| matches(patterns, name?, round).then_some(on))
    };
    [Round::Exact, Round::Prefix, Round::Everything].into_iter().find_map(verdict).unwrap_or(true)
}

pub(super) fn filter(mut config: TrackEventConfig) -> Filter {
    if config.disabled_tags.is_empty() && config.enabled_tags.is_empty() {
        config.disabled_tags.push("debug".to_owned());
    }
    // To Perfetto, "a,b" is in both categories.
    Arc::new(move |category| category.split(',').any(|member| is_on(&config, member)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chooses_categories_as_perfetto_does() {
        // Enabled and disabled categories, then enabled and disabled tags.
        for (lists, expected) in [
            (["", "", "", ""], "db net net.poll db,net"),
            (["db", "", "", ""], "db net net.poll db,net"),
            (["db", "*", "", ""], "db db,net"),
            (["DB", "*", "", ""], ""),
            (["*", "net*", "", ""], "db db,net"),
            (["net*", "* net.poll", "", ""], "net db,net"),
            (["net.poll", "net* db", "", ""], "net.poll"),
            (["net", "net *", "", ""], "net db,net"),
            (["*", "*", "", ""], "db net net.poll db,net"),
            (["debug.net", "*", "", ""], "debug.net"),
            (["debug.*", "*", "", ""], ""),
            (["debug.*", "*", "", "slow"], "debug.net"),
            (["", "*", "debug", ""], "debug.net"),
            (["", "*", "de*", ""], "debug.net"),
            (["", "debug.net", "debug", ""], "db net net.poll db,net"),
            (["", "", "debug", "debug"], "db net net.poll db,net"),
            (["", "", "", "slow"], "db net net.poll debug.net db,net"),
            (["", "", "", "*"], "db net net.poll db,net"),
        ] {
            let [enabled_categories, disabled_categories, enabled_tags, disabled_tags] =
                lists.map(|list| list.split_whitespace().map(str::to_owned).collect());
            let filter = filter(TrackEventConfig {
                enabled_categories,
                disabled_categories,
                enabled_tags,
                disabled_tags,
            });
            let all = ["db", "net", "net.poll", "debug.net", "db,net"];
            let chosen: Vec<_> = all.into_iter().filter(|category| filter(category)).collect();
            assert_eq!(chosen.join(" "), expected, "{lists:?}");
        }
    }
}
