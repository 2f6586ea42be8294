//! Compiles the Rust blocks of the README and of `docs/` as doctests.
//!
//! People read these pages as plain Markdown, which would show rustdoc's hidden `# ` lines. So
//! each block must compile as it stands, and is usually a small whole function.

/// Makes each page the documentation of an empty module, if the features that it needs are on.
macro_rules! pages {
    ($($(#[$needs:meta])? $name:ident = $path:literal,)*) => {
        $(
            #[cfg(all(doctest, feature = "record"))]
            $(#[$needs])?
            #[doc = include_str!(concat!("../", $path))]
            mod $name {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($path),*];
    };
}

pages! {
    readme = "README.md",
    answers = "docs/answers.md",
    architecture = "docs/architecture.md",
    #[cfg(all(feature = "attributes", feature = "tokio"))]
    asynchronous = "docs/async.md",
    // solco-bevy compiles this one.
    #[cfg(false)]
    bevy = "docs/bevy.md",
    buffer_format = "docs/buffer-format.md",
    c = "docs/c.md",
    cli = "docs/cli.md",
    coming_from = "docs/coming-from.md",
    flight_recorder = "docs/flight-recorder.md",
    #[cfg(feature = "wgpu-31")]
    gpu = "docs/gpu.md",
    heap = "docs/heap.md",
    #[cfg(feature = "locks")]
    locks = "docs/locks.md",
    outputs = "docs/outputs.md",
    performance = "docs/performance.md",
    platforms = "docs/platforms.md",
    plugins = "docs/plugins.md",
    #[cfg(feature = "read")]
    reading = "docs/reading.md",
    recording = "docs/recording.md",
    reliability = "docs/reliability.md",
    services = "docs/services.md",
    stacks = "docs/stacks.md",
    #[cfg(all(feature = "system", unix))]
    system_tracing = "docs/system-tracing.md",
    #[cfg(all(feature = "log", feature = "tracing"))]
    tracing = "docs/tracing.md",
    #[cfg(feature = "attributes")]
    walkthrough = "docs/walkthrough.md",
    web = "docs/web.md",
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::PAGES;

    fn root() -> &'static Path {
        Path::new(env!("CARGO_MANIFEST_DIR"))
    }

    fn pages_under(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let files = paths.flat_map(|it| if it.is_dir() { pages_under(&it) } else { vec![it] });
        files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
    }

    #[test]
    fn every_page_is_listed() {
        for page in pages_under(&root().join("docs")) {
            let is_listed = PAGES.iter().any(|listed| root().join(listed) == page);
            assert!(is_listed, "add {page:?} to `pages!`, so that its code is compiled");
        }
    }

    #[test]
    fn no_block_is_ignored_or_hides_lines() {
        for page in PAGES {
            let text = fs::read_to_string(root().join(page)).unwrap();
            for block in text.split("```").skip(1).step_by(2) {
                let (tags, code) = block.split_once('\n').unwrap();
                assert!(!tags.contains("ignore"), "{page} has a block that is not compiled");
                let hides = code.lines().any(|line| line.trim_start().starts_with("# "));
                assert!(!(tags.starts_with("rust") && hides), "{page} would show a hidden line");
            }
        }
    }
}
