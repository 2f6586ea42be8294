//! With the `preload` feature, compiles the library that `solco record` preloads.
//!
//! With the `generate` feature, writes the prost types of `protos/` to `OUT_DIR`. solco is always
//! built from the copy in `src/encode/proto`, so that applications need not build the generator.
//! `tools/generate` updates that copy.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "preload")]
    compile_preloaded_library();
    #[cfg(feature = "generate")]
    for (root, name) in [("trace.proto", "trace"), ("system_ipc.proto", "system")] {
        generate(root, name).unwrap_or_else(|error| panic!("cannot generate {name}.rs: {error:?}"));
    }
}

/// It runs inside other programs, so it gets none of this build's flags, such as a sanitizer's.
#[cfg(feature = "preload")]
fn compile_preloaded_library() {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if variable("TARGET") != "x86_64-unknown-linux-gnu" || is_static {
        return;
    }
    println!("cargo::rerun-if-changed=src/os/sampling/preload");
    println!("cargo::rerun-if-changed=src/os/sampling/timers");
    let mut rustc = std::process::Command::new(variable("RUSTC"));
    rustc.args(["src/os/sampling/preload/lib.rs", "--edition=2024", "--crate-type=cdylib"]);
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

/// Writes the types of `root` and of all that it imports. protox parses them, in place of `protoc`.
#[cfg(feature = "generate")]
fn generate(root: &str, name: &str) -> Result<(), Box<dyn std::error::Error>> {
    use protox::prost_reflect::prost::Message;

    println!("cargo::rerun-if-changed=protos");
    let output = std::path::Path::new(&std::env::var("OUT_DIR")?).join(name);
    let files = protox::compile([root], ["protos"])?;
    // For the test that compares them with Perfetto's official schema.
    std::fs::write(output.with_extension("descriptor"), files.encode_to_vec())?;
    prost_build::compile_fds(files)?;
    // prost names its file after the package, which all of `protos/` share.
    Ok(std::fs::rename(output.with_file_name("perfetto.protos.rs"), output.with_extension("rs"))?)
}
