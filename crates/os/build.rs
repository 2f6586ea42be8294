//! Gives short names to what the target can do. With the `preload` feature, it compiles the library that `solco record` preloads.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let (system, processor) = (variable("CARGO_CFG_TARGET_OS"), variable("CARGO_CFG_TARGET_ARCH"));
    // Miri runs no assembly.
    let is_known = ["x86_64", "aarch64"].contains(&&*processor)
        && std::env::var_os("CARGO_CFG_MIRI").is_none();
    let can_sample = is_known && system == "linux";
    let names = [
        ("has_sampling", can_sample && cfg!(feature = "sampling")),
        ("lists_modules", is_known && ["linux", "android"].contains(&&*system) && !is_static()),
        ("browser", processor == "wasm32" && system == "unknown"),
    ];
    names
        .iter()
        .filter(|(_, holds)| *holds)
        .for_each(|(name, _)| println!("cargo::rustc-cfg={name}"));
    if can_sample && cfg!(feature = "preload") {
        compile_preloaded_library();
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn is_static() -> bool {
    variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
}

/// It runs inside other programs, so it gets none of this build's flags, such as a sanitizer's.
fn compile_preloaded_library() {
    if variable("CARGO_CFG_TARGET_ENV") != "gnu" || is_static() {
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
