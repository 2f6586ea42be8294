//! With the `generate` feature, turns `protos/` into Rust in `OUT_DIR`. solco is always built from the
//! copy in `crates/format/src/generated`, so that applications need not build the generator.
//! `tools/generate` updates that copy.

#[cfg(feature = "generate")]
#[path = "protos/generate.rs"]
mod generate;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "generate")]
    generate::all().unwrap_or_else(|error| panic!("cannot generate from protos/: {error:?}"));
}
