//! Compiles and runs the programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::Decoded;
use tempfile::TempDir;

const WARNINGS: [&str; 6] =
    ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"];

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// Something that cargo built beside this test.
pub fn artifact(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{path:?} is missing: run this test with `tools/test c`");
    path
}

/// The compiler for a program, in the oldest standard that the program needs.
pub fn compiler(name: &str) -> Command {
    let (variable, default, standard) = match name {
        "coroutines.cpp" => ("SOLCO_TEST_CXX", "c++", "-std=c++20"),
        _ if name.ends_with(".cpp") => ("SOLCO_TEST_CXX", "c++", "-std=c++17"),
        _ => ("SOLCO_TEST_CC", "cc", "-std=c11"),
    };
    let line = std::env::var(variable).unwrap_or(default.into());
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).arg(standard).args(WARNINGS).env("LC_ALL", "C");
    command.args(["-I", concat!(env!("CARGO_MANIFEST_DIR"), "/include")]).arg(source(name));
    command
}

/// What a command prints. It must succeed, and print no error but for a report of lost events.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let is_quiet =
        errors.is_empty() || errors.lines().next().is_some_and(|it| it.ends_with(" lost"));
    assert!(output.status.success() && is_quiet, "{command:?}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

#[derive(Clone, Copy, Debug)]
pub enum Library {
    Static,
    Shared,
    /// None, with `SOLCO_DISABLE`.
    Disabled,
}

pub struct Program(pub PathBuf);

impl Program {
    pub fn build(name: &str, library: Library, flags: &[&str]) -> Self {
        let file = format!("{name}-{library:?}{}", flags.concat()).replace(['"', '='], "");
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file);
        let mut command = compiler(name);
        command.args(flags).arg("-o").arg(&path);
        match library {
            Library::Static => command.arg(artifact("libsolco_c.a")).arg("-Wl,--gc-sections,-S"),
            Library::Shared => command.arg(artifact("libsolco_c.so")),
            Library::Disabled => command.arg("-DSOLCO_DISABLE"),
        };
        output_of(command.args(["-pthread", "-ldl", "-lm"]));
        Self(path)
    }

    /// Runs a scenario in a new folder.
    #[track_caller]
    pub fn run(&self, scenario: &str) -> Run {
        Run::of(Command::new(&self.0).arg(scenario))
    }
}

pub struct Run {
    pub folder: TempDir,
    pub output: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { output: output_of(command.current_dir(&folder)), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    pub fn trace(&self) -> Decoded {
        Decoded::load(self.path("trace"))
    }
}

/// Each counter's sample, as `track=value unit`, sorted.
pub fn samples(trace: &Decoded) -> Vec<String> {
    let lines = trace.samples.iter().map(|sample| {
        let unit = sample.track.unit.as_deref().unwrap_or("");
        format!("{}={} {unit}", sample.track.path(), sample.value).trim_end().to_owned()
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}
