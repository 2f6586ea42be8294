//! Generates the prost types for `protos/`. protox parses them, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=protos");
    #[cfg(feature = "record")]
    {
        let mut files = Vec::new();
        for entry in std::fs::read_dir("protos")? {
            files.push(entry?.path());
        }
        files.retain(|file| file.extension().is_some_and(|ending| ending == "proto"));
        let is_for_system = |file: &std::path::Path| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"system_"))
        };
        files.retain(|file| cfg!(feature = "system") || !is_for_system(file));
        files.sort();
        prost_build::compile_fds(protox::compile(files, ["protos"])?)?;
    }
    Ok(())
}
