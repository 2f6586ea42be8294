//! Traces that real producers write while the test runs.

use std::path::Path;
use std::process::Command;

use tempfile::tempdir;
use tracing_subscriber::prelude::*;

use super::{assert_agrees, named};

fn succeeds(command: &mut Command, folder: &Path) {
    let output = command.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
#[ignore = "needs node and the trace processor"]
fn node() {
    let folder = tempdir().unwrap();
    let script =
        "console.time('all'); console.count('n'); fs.readFileSync(process.execPath, {length: 1});
        fs.promises.readdir('.').then(() => setTimeout(() => console.timeEnd('all'), 20))";
    let categories = "node,node.async_hooks,node.console,node.fs.sync,node.fs.async,v8";
    let mut node = Command::new("node");
    node.args([
        "--trace-event-categories",
        categories,
        "--trace-event-file-pattern",
        "trace.json",
        "-e",
        script,
    ]);
    succeeds(&mut node, folder.path());
    let lines = assert_agrees(&folder.path().join("trace.json"));
    assert!(named(&lines, "time::all")[0].parse::<u64>().unwrap() > 15_000_000);
}

#[test]
#[ignore = "needs clang and the trace processor"]
fn clang() {
    let folder = tempdir().unwrap();
    let source = "#include <stdio.h>\nint main(void) { return puts(\"hello\"); }";
    std::fs::write(folder.path().join("a.c"), source).unwrap();
    let arguments = ["-O2", "-ftime-trace", "-ftime-trace-granularity=1", "-c", "a.c"];
    succeeds(Command::new("clang").args(arguments), folder.path());
    assert_eq!(named(&assert_agrees(&folder.path().join("a.json")), "ExecuteCompiler").len(), 1);
}

#[test]
#[ignore = "needs the trace processor"]
fn tracing_chrome() {
    use tracing_chrome::{ChromeLayerBuilder, TraceStyle};

    let folder = tempdir().unwrap();
    for style in [TraceStyle::Threaded, TraceStyle::Async] {
        let path = folder.path().join("trace.json");
        let (layer, flush) =
            ChromeLayerBuilder::new().file(&path).trace_style(style).include_args(true).build();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            for index in 0..20 {
                let _outer = tracing::info_span!("outer", index).entered();
                tracing::info_span!("inner").in_scope(|| tracing::info!("hello"));
            }
        });
        drop(flush);
        assert_eq!(named(&assert_agrees(&path), "inner").len(), 20);
    }
}

mod only_with_long {
    use super::*;

    #[test]
    #[ignore = "needs Chromium and the trace processor"]
    fn chromium() {
        for format in ["proto", "json"] {
            let (folder, mut chromium) = (tempdir().unwrap(), Command::new("chromium"));
            let path = folder.path().join("trace");
            chromium.args([
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--user-data-dir=profile",
            ]);
            // It must reach no host.
            chromium
                .args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]);
            chromium.args([
                "--trace-startup=toplevel,blink,v8,loading,navigation",
                "--trace-startup-duration=0",
            ]);
            chromium.args([
                format!("--trace-startup-format={format}"),
                format!("--trace-startup-file={}", path.display()),
            ]);
            succeeds(
                chromium.args(["--dump-dom", "data:text/html,<script>document.write(1)</script>"]),
                folder.path(),
            );
            assert!(assert_agrees(&path).len() > 1000);
            super::super::assert_cuts_well(&path);
        }
    }
}
