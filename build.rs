//! With the `generate` feature, writes the prost types of `protos/` to `OUT_DIR`.
//!
//! The library is always built from the copy in `src/encode/proto`, so that applications need not
//! build the generator. `tools/generate` updates that copy.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "generate")]
    for (root, output) in [("trace.proto", "trace.rs"), ("system_ipc.proto", "system.rs")] {
        generate(root, output)
            .unwrap_or_else(|error| panic!("cannot generate {output}: {error:?}"));
    }
}

/// Writes the types of `root` and of all that it imports. protox parses them, in place of `protoc`.
#[cfg(feature = "generate")]
fn generate(root: &str, output: &str) -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=protos");
    prost_build::compile_fds(protox::compile([root], ["protos"])?)?;
    // prost names its file after the package, which all of `protos/` share.
    let folder = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    Ok(std::fs::rename(folder.join("perfetto.protos.rs"), folder.join(output))?)
}
