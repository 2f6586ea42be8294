//! With the `preload` feature, compiles the library that `solco record` preloads.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if cfg!(feature = "preload") {
        compile_preloaded_library();
    }
}

/// It runs inside other programs, so it gets none of this build's flags, such as a sanitizer's.
fn compile_preloaded_library() {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if variable("TARGET") != "x86_64-unknown-linux-gnu" || is_static {
        return;
    }
    println!("cargo::rerun-if-changed=src/sampling/preload");
    println!("cargo::rerun-if-changed=src/sampling/timers");
    let mut rustc = std::process::Command::new(variable("RUSTC"));
    rustc.args(["src/sampling/preload/lib.rs", "--edition=2024", "--crate-type=cdylib"]);
    rustc.args(["--crate-name=solco_timers", "--target", &variable("TARGET")]);
    rustc.args([
        "-Copt-level=s",
        "-Cpanic=abort",
        "-Clto",
        "-Cforce-unwind-tables",
        "-Cstrip=debuginfo",
    ]);
    rustc.arg("-Clink-arg=-Wl,-z,initfirst,-z,nodelete,-Bsymbolic-functions,-z,defs");
    rustc.args(std::env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(variable("OUT_DIR") + "/libsolco-timers.so").status();
    assert!(status.as_ref().is_ok_and(|it| it.success()), "cannot compile the timers: {status:?}");
    println!("cargo::rustc-cfg=has_preload");
}
