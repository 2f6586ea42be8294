//! Finds the names of async functions and closures in their source.
//!
//! With line tables alone, debug info calls an inlined one `{async_fn#0}`, and has nothing more.

use std::collections::HashMap;
use std::time::SystemTime;

use solco_format::code::Frame;
use solco_os::Descriptor;

const CLOSURE: &str = "::{{closure}}";
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 4096;

/// A function of a source file.
struct Declaration {
    name: String,
    is_async: bool,
    lines: std::ops::RangeInclusive<u32>,
}

/// Those of one module's sources.
pub struct AsyncNames {
    /// A file that has changed since then may have other lines.
    built: Option<SystemTime>,
    files: HashMap<String, Vec<Declaration>>,
}

/// It goes by the indentation, as rustfmt leaves it.
fn declarations(source: &str) -> Vec<Declaration> {
    let (mut all, mut open) = (Vec::<Declaration>::new(), Vec::<(usize, usize)>::new());
    for (line, text) in (1..).zip(source.lines()) {
        let (code, indent) = (text.trim(), text.len() - text.trim_start().len());
        let is_qualifier = |word: &&str| {
            word.starts_with("pub")
                || ["async", "const", "unsafe", "extern", "\"C\""].contains(word)
        };
        let mut words = code.split(' ').skip_while(is_qualifier);
        if let (Some("fn"), Some(name)) = (words.next(), words.next()) {
            let name = name.split(['(', '<']).next().unwrap_or_default().to_owned();
            open.retain(|(outer, _)| *outer < indent);
            open.extend((!code.ends_with(['}', ';'])).then_some((indent, all.len())));
            all.push(Declaration { name, is_async: code.contains("async "), lines: line..=line });
        } else if code == "}"
            && let Some((_, index)) = open.pop_if(|(own, _)| *own == indent)
        {
            all[index].lines = *all[index].lines.start()..=line;
        }
    }
    all
}

impl AsyncNames {
    pub fn new(built: Option<SystemTime>) -> Self {
        Self { built, files: HashMap::new() }
    }

    fn declaration_around(&mut self, frame: &Frame) -> Option<&Declaration> {
        let read = || {
            let about = std::fs::metadata(&frame.file)
                .ok()
                .filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
            (about.modified().ok()? <= self.built?).then_some(())?;
            let file = Descriptor::open_to_read(frame.file.as_ref()).ok()?;
            Some(declarations(&String::from_utf8_lossy(&file.read(MAX_FILE_BYTES).ok()?)))
        };
        if !self.files.contains_key(&frame.file) && self.files.len() < MAX_FILES {
            self.files.insert(frame.file.clone(), read().unwrap_or_default());
        }
        self.files.get(&frame.file)?.iter().rfind(|it| it.lines.contains(&frame.line))
    }

    /// Gives the body of an async function that function's name, and any other closure its function's in front.
    pub fn improve(&mut self, frame: &mut Frame) {
        let (path, is_nameless) =
            (frame.function.trim_end_matches(CLOSURE), frame.function.starts_with('{'));
        if !is_nameless && path.len() == frame.function.len() {
            return;
        }
        let is_async_fn = frame.function.starts_with("{async_fn#");
        frame.function = match self.declaration_around(frame) {
            Some(it) if is_nameless && (is_async_fn || it.is_async) => it.name.clone(),
            Some(it) if is_nameless => format!("{}{CLOSURE}", it.name),
            Some(it) if it.is_async && path.ends_with(&format!("::{}", it.name)) => path.to_owned(),
            _ if is_async_fn => {
                format!("async fn in {}", frame.file.rsplit('/').next().unwrap_or_default())
            }
            _ => return,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_source_from_before_the_build_gives_names() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let source = "impl A {\n    pub(crate) async fn load<T>(\n        a: T,\n    ) {\n        fn one() {}\n        wait().await;\n    }\n}\nfn plain() {\n    run(|| 1);\n}\n";
        std::fs::write(&file, source).unwrap();
        let improved = |built, function: &str, line| {
            let mut frame = Frame {
                function: function.to_owned(),
                file: file.path().to_str().unwrap().to_owned(),
                line,
            };
            AsyncNames::new(Some(built)).improve(&mut frame);
            frame.function
        };
        let now = SystemTime::now();
        assert_eq!(improved(now, "{async_fn#0}<u8>", 6), "load");
        assert_eq!(improved(now, "app::A::load::{{closure}}", 6), "app::A::load");
        assert_eq!(improved(now, "{closure#0}", 10), "plain::{{closure}}");
        assert_eq!(improved(now, "app::plain::{{closure}}", 10), "app::plain::{{closure}}");
        assert!(improved(SystemTime::UNIX_EPOCH, "{async_fn#0}", 6).starts_with("async fn in "));
    }
}
