//! Gives short names to what the target can do.
//!
//! With the `generate` feature, it also turns `protos/` into Rust in `OUT_DIR`. solco is always built from the
//! copy in `crates/format/src/generated`, so that applications need not build the generator.
//! `tools/generate` updates that copy.

#[cfg(feature = "generate")]
#[path = "protos/generate.rs"]
mod generate;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |name| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let can_sample = target("OS") == "linux" && ["x86_64", "aarch64"].contains(&&*target("ARCH"));
    let names = [
        ("can_sample", can_sample),
        ("has_stacks", can_sample && cfg!(feature = "stacks")),
        ("has_heap", can_sample && cfg!(feature = "heap")),
        ("browser", target("ARCH") == "wasm32" && target("OS") == "unknown"),
    ];
    names
        .iter()
        .filter(|(_, holds)| *holds)
        .for_each(|(name, _)| println!("cargo::rustc-cfg={name}"));
    #[cfg(feature = "generate")]
    generate::all().unwrap_or_else(|error| panic!("cannot generate from protos/: {error:?}"));
}
