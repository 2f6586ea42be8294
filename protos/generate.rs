//! Turns the schema into prost's types, and into the numbers of its fields. protox parses it, in place
//! of `protoc`.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use protox::prost_reflect::prost::Message;
use protox::prost_reflect::prost_types::{DescriptorProto, FileDescriptorSet};

/// Their messages get no types, which every application would have to compile.
const WITHOUT_TYPES: [&str; 2] = ["foreign.proto", "profiles.proto"];

pub fn all() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=protos");
    let folder = std::env::var("OUT_DIR")?;
    for (root, name) in [("trace.proto", "trace"), ("system_ipc.proto", "system")] {
        let (output, files) = (Path::new(&folder).join(name), protox::compile([root], ["protos"])?);
        // For the test that compares them with Perfetto's official schema.
        std::fs::write(output.with_extension("descriptor"), files.encode_to_vec())?;
        if name == "trace" {
            let messages = files.file.iter().flat_map(|file| &file.message_type);
            let numbers: String = messages.map(|message| numbers_of(message, "")).collect();
            std::fs::write(output.with_file_name("field.rs"), numbers)?;
        }
        prost_build::compile_fds(with_types(files))?;
        // prost names its file after the package, which all of `protos/` share.
        std::fs::rename(output.with_file_name("perfetto.protos.rs"), output.with_extension("rs"))?;
    }
    Ok(())
}

fn snake_case(name: &str) -> String {
    let mut text = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !text.is_empty() {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}

/// A module with the number of each field, and the value of each item of the message's enums.
fn numbers_of(message: &DescriptorProto, indent: &str) -> String {
    if message.field.is_empty() {
        return String::new();
    }
    let inner = format!("{indent}    ");
    let mut text = format!("{indent}pub mod {} {{\n", snake_case(message.name()));
    for field in &message.field {
        let name = field.name().to_uppercase();
        let _ = writeln!(text, "{inner}pub const {name}: u32 = {};", field.number());
    }
    for item in message.enum_type.iter().flat_map(|it| &it.value).filter(|it| it.number() != 0) {
        let _ = writeln!(text, "{inner}pub const {}: u64 = {};", item.name(), item.number());
    }
    text.extend(message.nested_type.iter().map(|nested| numbers_of(nested, &inner)));
    text + indent + "}\n"
}

/// Leaves out the files `WITHOUT_TYPES`, and each field that holds one of their messages.
fn with_types(mut files: FileDescriptorSet) -> FileDescriptorSet {
    let left_out = files.file.extract_if(.., |file| WITHOUT_TYPES.contains(&file.name()));
    let messages = left_out.flat_map(|file| file.message_type);
    let names: Vec<_> = messages.map(|it| format!(".perfetto.protos.{}", it.name())).collect();
    for file in &mut files.file {
        // It finds comments by the fields' places, which change.
        file.source_code_info = None;
        for message in &mut file.message_type {
            message.field.retain(|field| !names.iter().any(|name| name == field.type_name()));
        }
    }
    files
}
