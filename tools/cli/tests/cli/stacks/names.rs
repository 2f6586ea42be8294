//! Frames get their names and lines wherever those lie.

use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use super::{BURN, Perf, both_ways, compile, is_emulated, recorder};
use crate::{json, rows};

/// The hottest function of `program` after `prepare`, which is a shell's command, with its file and line.
fn hottest(
    perf: Perf,
    folder: &Path,
    source: &str,
    options: &[&str],
    prepare: &str,
) -> Vec<String> {
    let program = compile(folder, "program", &format!("{BURN}{source}"), options);
    let status = Command::new("sh").args(["-ec", prepare]).current_dir(folder).status();
    assert!(status.unwrap().success(), "{prepare}");
    perf.run(recorder(folder).arg(program).current_dir(folder));
    let report = json(&[&"profile", &folder.join("trace")]);
    let in_folder = |row: String| row.replace(&format!("{}/", folder.display()), "");
    rows(&report["functions"], &["function", "file"]).into_iter().map(in_folder).collect()
}

const MAIN: &str = "int main() { burn(60); }";
const SPLIT: &str = "objcopy --only-keep-debug program program.debug; strip program; objcopy --add-gnu-debuglink=program.debug program";

both_ways!(debug_info_is_found_in_each_form);
fn debug_info_is_found_in_each_form(perf: Perf) {
    let all: [(&[&str], String); 6] = [
        (&["-g", "-gz"], String::new()),
        (&["-g", "-gsplit-dwarf"], String::new()),
        (&["-g"], SPLIT.to_owned()),
        (&["-g"], format!("{SPLIT}; mkdir .debug; mv program.debug .debug")),
        (&["-g"], format!("objcopy --remove-section .note.gnu.build-id program; {SPLIT}")),
        (&["-g"], "objcopy --compress-debug-sections=zstd program".to_owned()),
    ];
    for (options, prepare) in all {
        let folder = tempdir().unwrap();
        assert_eq!(
            hottest(perf, folder.path(), MAIN, options, &prepare)[0],
            "burn|program.c",
            "{options:?} {prepare}"
        );
    }
}

both_ways!(a_stale_debug_file_is_not_used_and_a_stripped_function_is_one_frame);
fn a_stale_debug_file_is_not_used_and_a_stripped_function_is_one_frame(perf: Perf) {
    for first in ["true", "objcopy --remove-section .note.gnu.build-id program"] {
        let folder = tempdir().unwrap();
        let stale = "sed s/burn/stale/ program.c >other.c; cc -g -O1 other.c -o other; objcopy --only-keep-debug other program.debug";
        let functions =
            hottest(perf, folder.path(), MAIN, &["-g"], &format!("{first}; {SPLIT}; {stale}"));
        let own = functions.iter().filter(|it| it.starts_with("program+0x"));
        // `burn`, `main`, `_start`, and at most the stub of a call. An emulator takes time for those of the exit too.
        let most = if is_emulated() { 8 } else { 4 };
        assert!(functions[0].starts_with("program+0x") && own.count() <= most, "{functions:?}");
    }
}

both_ways!(a_deleted_library_has_names);
fn a_deleted_library_has_names(perf: Perf) {
    let folder = tempdir().unwrap();
    compile(folder.path(), "library", &BURN.replace("burn", "from_library"), &["-shared", "-fPIC"]);
    let main = "#include <dlfcn.h>\n#include <unistd.h>
        int main() { void *it = dlopen(\"./library\", RTLD_NOW); unlink(\"library\"); ((void (*)(long))dlsym(it, \"from_library\"))(200); }";
    assert_eq!(hottest(perf, folder.path(), main, &[], "")[0], "from_library|");
}

both_ways!(a_jits_code_has_the_names_of_its_map);
fn a_jits_code_has_the_names_of_its_map(perf: Perf) {
    // The JVM writes its map only as it exits.
    ["describe(); run();", "run(); describe();"]
        .into_iter()
        .for_each(|order| assert_jit_has_names(perf, order));
}

fn assert_jit_has_names(perf: Perf, order: &str) {
    let folder = tempdir().unwrap();
    // It sets up a frame pointer, counts its argument down, and returns.
    let main = r#"#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
char *code;
        void describe() {
            char path[64];
            sprintf(path, "/tmp/perf-%d.map", getpid());
            symlink(path, "map");
            FILE *map = fopen(path, "w");
            fprintf(map, "%lx 18 LazyCompile:*spin app.js:1\n", (long)code);
            fclose(map);
        }
        void run() { while (clock() < CLOCKS_PER_SEC / 2) ((void (*)(long))code)(10000000); }
        int main() {
            code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#ifdef __aarch64__
            memcpy(code, (unsigned[]){0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0}, 24);
            __builtin___clear_cache(code, code + 24);
#else
            memcpy(code, "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3", 11);
#endif
            ORDER
        }"#;
    let functions = hottest(perf, folder.path(), &main.replace("ORDER", order), &[], "");
    std::fs::remove_file(folder.path().join("map").read_link().unwrap()).unwrap();
    assert!(
        functions[0] == "LazyCompile:*spin app.js:1|" && functions.contains(&"main|".to_owned()),
        "{functions:?}"
    );
}
