//! Compares `protos/` with Perfetto's official schema, and with the code that was made from it.
#![cfg(feature = "generate")]

use std::path::Path;
use std::process::Command;

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto, FileDescriptorSet};
use solco_test_support::perfetto_tool;

/// One line for each field and enum value, with all that decides its encoding.
fn facts(scope: &str, messages: &[DescriptorProto], enums: &[EnumDescriptorProto]) -> Vec<String> {
    let mut all = Vec::new();
    for item in enums {
        all.extend(
            item.value
                .iter()
                .map(|it| format!("{scope}.{}.{} = {}", item.name(), it.name(), it.number())),
        );
    }
    for message in messages {
        let scope = format!("{scope}.{}", message.name());
        all.extend(message.field.iter().map(|it| {
            let shape = (it.label(), it.r#type(), it.type_name());
            format!("{scope}.{} = {} {shape:?}", it.name(), it.number())
        }));
        all.extend(facts(&scope, &message.nested_type, &message.enum_type));
    }
    all
}

fn facts_of(file: &FileDescriptorProto) -> Vec<String> {
    facts(file.package(), &file.message_type, &file.enum_type)
}

/// A file that build.rs has just written.
fn generated(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("OUT_DIR")).join(name)).unwrap()
}

#[test]
fn the_committed_code_is_up_to_date() {
    for name in ["field.rs", "trace.rs", "system.rs"] {
        let committed = std::fs::read(Path::new("crates/format/src/generated").join(name)).unwrap();
        assert!(committed == generated(name), "{name} is out of date: run tools/generate");
    }
}

#[test]
#[ignore = "needs Perfetto's schema"]
fn every_field_has_its_official_number_and_type() {
    let tools = Command::new(perfetto_tool("setup")).arg("schema").output().unwrap().stdout;
    let path = format!("{}/schema/trace.descriptor", str::from_utf8(&tools).unwrap().trim());
    let official = facts_of(&FileDescriptorProto::decode(&*std::fs::read(path).unwrap()).unwrap());

    let sets = ["trace.descriptor", "system.descriptor"].map(generated);
    let files = sets.iter().flat_map(|set| FileDescriptorSet::decode(&**set).unwrap().file);
    // The official schema lacks the daemon's protocol, which tests/system speaks to the real one.
    let ours: Vec<_> = files
        .filter(|file| file.name() != "system_ipc.proto")
        .flat_map(|it| facts_of(&it))
        .collect();
    for message in [".TracePacket.", ".GpuRenderStageEvent.", ".TrackEventConfig."] {
        assert!(ours.iter().any(|fact| fact.contains(message)), "{ours:#?}");
    }
    let wrong: Vec<_> = ours.iter().filter(|fact| !official.contains(fact)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
