//! gzip and zstd, around whole files and around packets.

use std::path::Path;
use std::process::Command;

use solco_test_support::message;
use solco_test_support::protobuf::bytes;
use tempfile::tempdir;

use super::{read, sample};
use crate::{json, stdout};

fn compressed(program: &str, path: &Path) -> Vec<u8> {
    let output = Command::new(program).arg("-c").arg(path).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

#[test]
#[ignore = "needs zstd"]
fn whole_files_read_as_the_plain_ones() {
    let folder = tempdir().unwrap();
    let [path, half] = ["trace", "half"].map(|name| folder.path().join(name));
    for name in ["node.json", "sample-2.perfetto-trace"] {
        let (plain, expected) = (std::fs::read(sample(name)).unwrap(), read(&sample(name)));
        for program in ["gzip", "zstd", "pzstd"] {
            // As `cat` joins them.
            let halves = plain.chunks(plain.len() / 2 + 1).flat_map(|bytes| {
                std::fs::write(&half, bytes).unwrap();
                compressed(program, &half)
            });
            let whole: Vec<u8> = halves.collect();
            std::fs::write(&path, &whole).unwrap();
            assert_eq!(read(&path), expected, "{program}");

            std::fs::write(&path, &whole[..whole.len() - 100]).unwrap();
            let report = json(&[&"summary", &path]);
            let warning = report["warnings"][0].as_str().unwrap();
            assert!(
                report["read_to_end"] == false && warning.contains("its compression"),
                "{warning}"
            );
        }
    }
}

#[test]
#[ignore = "needs zstd"]
fn a_merge_looks_into_compressed_packets() {
    let folder = tempdir().unwrap();
    let [packed, gzipped, merged] =
        ["packed", "gzipped", "merged"].map(|it| folder.path().join(it));
    let [first, second] = ["sample-1.perfetto-trace", "sample-2.perfetto-trace"].map(sample);
    std::fs::write(&packed, message!(1; bytes(133, compressed("zstd", &first)))).unwrap();
    std::fs::write(&gzipped, compressed("gzip", &second)).unwrap();
    assert_eq!(read(&packed), read(&first));
    stdout(&[&"merge", &first, &second, &"-o", &merged]);
    let expected = std::fs::read(&merged).unwrap();
    stdout(&[&"merge", &packed, &gzipped, &"-o", &merged]);
    assert!(std::fs::read(&merged).unwrap() == expected);
}
