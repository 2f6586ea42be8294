//! What the headers compile to, and what they refuse.

use crate::build::{Library, Program, compiler, output_of, source};

/// The lines of optimised assembly, without the compiler's notes. A sanitizer would add code of its own.
fn assembly(name: &str, flags: &[&str]) -> Vec<String> {
    let mut command = compiler(name);
    let text =
        output_of(command.args(["-O2", "-g0", "-fno-sanitize=all", "-S", "-o-"]).args(flags));
    let lines = text.lines().map(|line| line.split('#').next().unwrap().trim().replace('\t', " "));
    let is_note = |line: &str| line.is_empty() || line.starts_with('.') && !line.contains("marker");
    lines.filter(|line| !is_note(line)).collect()
}

#[test]
#[ignore = "needs a C++ compiler"]
fn disabled_code_leaves_nothing_behind() {
    let plain = assembly("off.cpp", &["-DPLAIN"]);
    assert!(plain.iter().any(|line| line.contains("work")));
    assert_eq!(assembly("off.cpp", &["-DSOLCO_DISABLE"]), plain);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn disabled_programs_need_no_library_and_write_nothing() {
    for (name, scenario) in
        [("api.c", "tracks"), ("coroutines.cpp", "kinds"), ("perfetto.cpp", "tracks")]
    {
        let run = Program::build(name, Library::Disabled, &[]).run(scenario);
        assert_eq!(run.folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a C++ compiler"]
fn a_scope_that_is_off_is_one_load_and_a_branch_even_in_a_plugin() {
    let lines = assembly("inline.cpp", &["-fPIC", "-fno-exceptions"]);
    let path = lines.iter().skip_while(|line| *line != "scope:").skip(1);
    let path: Vec<_> = path.take_while(|line| !line.starts_with("ret")).collect();
    let count = |pattern: fn(&str) -> bool| path.iter().filter(|line| pattern(line)).count();
    let loads = count(|line| line.contains('(') && !line.starts_with("lea"));
    let (branches, calls) =
        (count(|line| line.starts_with('j')), count(|line| line.starts_with("call")));
    assert_eq!((loads, branches, calls), (1, 1, 0), "{path:#?}");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn what_is_left_out_fails_to_compile_and_says_why() {
    let mut command = compiler("refused.cpp");
    let is_clang = command.get_program().to_string_lossy().contains("clang");
    let flags = if is_clang {
        ["-ferror-limit=0", "-fno-caret-diagnostics"]
    } else {
        ["-fmax-errors=0", "-fno-diagnostics-show-caret"]
    };
    let output = command.args(["-fsyntax-only", "-w"]).args(flags).output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();

    let code = std::fs::read_to_string(source("refused.cpp")).unwrap();
    let cases = (1..)
        .zip(code.lines())
        .filter_map(|(line, text)| Some((line, text.split_once(";  // ")?.1)));
    let cases: Vec<_> = cases.collect();
    assert!(!cases.is_empty());
    for (line, words) in cases {
        let is_refused =
            messages.contains(&format!("refused.cpp:{line}:")) && messages.contains(words);
        assert!(is_refused, "line {line} must be refused with {words:?}:\n{messages}");
    }
}
