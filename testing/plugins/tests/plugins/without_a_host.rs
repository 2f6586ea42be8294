//! A program without solco, and its plugins.

use std::process::Command;

use solco_test_support::{Decoded, Turn};

use crate::plugin_file;

/// Returns the answers, and what the program said.
fn run(turn: &Turn, steps: &[&str]) -> (String, String) {
    ["a", "b"].into_iter().for_each(|name| drop(plugin_file(turn, name)));
    let mut command = Command::new(env!("CARGO_BIN_EXE_plain-host"));
    let steps = steps.iter().map(|step| format!("./{step}"));
    let output = command
        .args(steps)
        .current_dir(turn.path(""))
        .env("SOLCO_TRACE", "trace")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap()).into()
}

#[test]
fn two_plugins_share_the_session_that_either_starts() {
    for steps in [
        [
            "a:is-on",
            "b:from-env",
            "a:from-env",
            "a:is-recording",
            "a:work",
            "b:work",
            "a:finish",
            "b:work",
        ],
        // The one with the session stays loaded, and finishes it when the program exits.
        ["a:from-env", "a:work", "a:unload", "b:is-on", "b:work", "b:unload", "b:work", "b:unload"],
    ] {
        let turn = Turn::take();
        let (answers, said) = run(&turn, &steps);
        assert_eq!((answers.matches('1').count(), &*said), (1, ""));
        assert_eq!(Decoded::load(turn.path("trace")).tree(), ["edition-A"; 3]);
        assert_eq!(turn.path("").read_dir().unwrap().count(), 3);
    }
}

/// All that a later version is sure to keep: the note, and the start of the table.
const STRANGER: &str = r#"
    static void meet(unsigned version) { (void)version; }
    static struct { unsigned version, bytes; void (*meet)(unsigned); } table = {99, sizeof table, meet};
    __attribute__((used)) static void *slot;
    __attribute__((constructor)) static void start(void) { slot = &table; }
    __asm__(".pushsection .note.solco, \"a\", %note\n.balign 4\n.long 6, 4, 1\n.asciz \"solco\"\n"
            ".balign 4\n.long slot - .\n.popsection");
    unsigned long plugin_run(void) { return 0; }"#;

#[test]
fn a_table_of_another_version_is_reported_and_never_called() {
    let turn = Turn::take();
    std::fs::write(turn.path("later.c"), STRANGER).unwrap();
    let mut compile = Command::new("cc");
    assert!(
        compile
            .args(["-shared", "-fPIC", "later.c", "-o", "later"])
            .current_dir(turn.path(""))
            .status()
            .unwrap()
            .success()
    );
    let (_, said) =
        run(&turn, &["later:work", "a:from-env", "b:work", "a:categories plugin", "a:finish"]);
    let own = if cfg!(target_arch = "aarch64") { 2 } else { 1 };
    let reason = format!("shares sessions in version 99, and this one does in version {own}");
    assert!(said.contains(&reason), "{said}");
    assert_eq!(Decoded::load(turn.path("trace")).tree(), ["edition-A"]);
}
