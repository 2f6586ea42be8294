//! Imports between the parts of `src/` run one way, in the order that docs/architecture.md gives.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// The first name of each path in `text` that starts with `root`.
fn names_after<'a>(root: &str, text: &'a str) -> Vec<&'a str> {
    let first_name =
        |path: &'a str| path.trim().split(|it: char| !it.is_alphanumeric() && it != '_').next();
    let mut names = Vec::new();
    for rest in text.split(root).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => {
                names.extend(list.split(';').next().unwrap().split(',').filter_map(first_name))
            }
            None => names.extend(first_name(rest)),
        }
    }
    names
}

/// Without comments, the bodies of macros, and tests, which may use anything.
fn code_in(path: &Path) -> String {
    if path.ends_with("gpu/fake") {
        return String::new();
    } else if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
    } else if path.extension().unwrap() != "rs" {
        return String::new();
    }
    let text = std::fs::read_to_string(path).unwrap().replace("$crate", "");
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.map(|line| line.split("//").next().unwrap()).collect()
}

#[test]
fn each_part_imports_only_from_the_layers_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let block = page.split("```layers\n").nth(1).unwrap().split("```").next().unwrap();
    let layers = block.lines().enumerate();
    let depths: HashMap<_, _> = layers
        .flat_map(|(depth, line)| line.split_whitespace().map(move |part| (part, depth)))
        .collect();

    // The crate's root shows many types under its own name.
    let (library, mut owners) = (code_in(&root.join("src/lib.rs")), HashMap::new());
    for part in depths.keys() {
        owners.insert(*part, *part);
        let shown = names_after(&format!("pub use {part}::"), &library);
        owners.extend(shown.into_iter().filter(|name| !name.is_empty()).map(|name| (name, *part)));
    }
    assert_eq!(owners["Session"], "session");

    let mut wrong = BTreeSet::new();
    for path in root.join("src").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let part = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "manual", "tests"].contains(&part) {
            continue;
        }
        let depth = depths.get(part).unwrap_or_else(|| panic!("{part} is in no layer"));
        let code = code_in(&path);
        let used = names_after("crate::", &code).into_iter().filter_map(|name| owners.get(name));
        let upward = used.filter(|used| **used != part && depths[*used] <= *depth);
        wrong.extend(upward.map(|used| format!("{part} -> {used}")));
    }
    assert!(wrong.is_empty(), "{wrong:?}");
}
