//! Compares `protos/` with Perfetto's official schema.

use std::process::Command;

use prost::Message;
use protox::prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FileDescriptorProto,
};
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

#[test]
#[ignore = "needs Perfetto's schema"]
fn every_field_has_its_official_number_and_type() {
    let tools = Command::new(perfetto_tool("setup")).arg("schema").output().unwrap().stdout;
    let path = format!("{}/schema/trace.descriptor", str::from_utf8(&tools).unwrap().trim());
    let official = facts_of(&FileDescriptorProto::decode(&*std::fs::read(path).unwrap()).unwrap());

    let ours = protox::compile(["trace.proto"], ["protos"]).unwrap();
    let ours: Vec<_> = ours
        .file
        .iter()
        .filter(|file| file.package() == "perfetto.protos")
        .flat_map(facts_of)
        .collect();
    assert!(ours.len() > 70, "{ours:#?}");
    // An extension, which Perfetto declares outside that schema.
    let in_schema = ours.iter().filter(|fact| !fact.starts_with("perfetto.protos.GpuCorrelation."));
    let wrong: Vec<_> = in_schema.filter(|fact| !official.contains(fact)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
