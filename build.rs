//! With the `generate` feature, writes the prost types of `protos/` to `OUT_DIR`.
//!
//! The library is always built from the copy in `src/encode/proto`, so that applications need not
//! build the generator. `tools/generate` updates that copy.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "generate")]
    for (root, name) in [("trace.proto", "trace"), ("system_ipc.proto", "system")] {
        generate(root, name).unwrap_or_else(|error| panic!("cannot generate {name}.rs: {error:?}"));
    }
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
