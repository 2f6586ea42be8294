//! A mistyped setting works as it was meant, or gets one line that names the cause.

use std::process::Command;

use solco_test_support::Decoded;
use tempfile::{TempDir, tempdir};

struct Run {
    folder: TempDir,
    said: Vec<String>,
}

impl Run {
    fn of(variables: &[(&str, &str)]) -> Self {
        let (folder, mut command) =
            (tempdir().unwrap(), Command::new(env!("CARGO_BIN_EXE_endings")));
        let output = command.envs(variables.to_vec()).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let said = String::from_utf8(output.stderr).unwrap().lines().map(str::to_owned).collect();
        Self { folder, said }
    }

    fn files(&self) -> Vec<String> {
        let entries = self.folder.path().read_dir().unwrap();
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn slices(&self, file: &str) -> u64 {
        Decoded::load(self.folder.path().join(file)).count(|_| true)
    }
}

#[test]
fn an_unknown_variable_gets_one_line_with_or_without_a_session() {
    let line =
        "solco: SOLCO_STACK is not a setting, so it has no effect: the nearest is SOLCO_STACKS";
    for trace in ["", "trace"] {
        let run = Run::of(&[
            ("SOLCO_TRACE", trace),
            ("SOLCO_STACK", "1"),
            ("SOLCO_EMPTY", ""),
            ("SOLCO_TEST_ANYTHING", "1"),
            ("SOLCO_PRELOAD_PADDING", "x"),
            ("SOLCO_TOOLCHAINS", "x"),
        ]);
        assert_eq!(run.said, [line]);
    }
}

#[test]
fn all_means_every_category() {
    for (filter, slices) in [("all", 1002), ("-other, ALL", 1001)] {
        let run = Run::of(&[("SOLCO_TRACE", "trace"), ("SOLCO_CATEGORIES", filter)]);
        assert_eq!((run.slices("trace"), run.said), (slices, vec![]));
    }
}

#[test]
fn a_filter_that_matched_nothing_names_the_programs_categories() {
    let said = |filter| {
        let counters = ("SOLCO_PROCESS_COUNTERS", "1");
        Run::of(&[("SOLCO_TRACE", "trace"), counters, ("SOLCO_CATEGORIES", filter)]).said
    };
    let line = r#"solco: SOLCO_CATEGORIES="mian" matched no category: the program reached "main", "other""#;
    assert_eq!(said("mian"), [line]);
    for meant in ["main", "mian, other", "-*"] {
        assert_eq!(said(meant), [""; 0], "{meant}");
    }
}

#[test]
fn a_word_for_off_is_no_file_name() {
    for word in ["0", "off", "False", " no "] {
        let run = Run::of(&[("SOLCO_TRACE", word), ("SOLCO_BUFFER", word)]);
        assert_eq!((run.files(), run.said), (vec![], vec![]), "{word}");
    }
    assert_eq!(Run::of(&[("SOLCO_TRACE", "./0"), ("SOLCO_BUFFER", "0")]).slices("0"), 1002);
}

#[test]
fn a_word_for_on_gives_a_file_that_is_named_after_the_program() {
    for word in ["1", "on", "TRUE", "yes"] {
        let run = Run::of(&[("SOLCO_TRACE", word)]);
        let line =
            r#"solco: SOLCO_TRACE is on but names no file, so solco uses "endings.perfetto-trace""#;
        assert_eq!(run.said, [line]);
        assert_eq!(run.slices("endings.perfetto-trace"), 1002);
    }
    let run = Run::of(&[("SOLCO_BUFFER", "1"), ("SOLCO_BUFFER_SIZE", "1M")]);
    assert_eq!((run.files(), run.said.len()), (vec!["endings.buffer".to_owned()], 1));
}
