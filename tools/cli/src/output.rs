//! The file that a command writes. Like a shell's `>`, it follows links and keeps permissions, but
//! it leaves the old contents alone until the new ones are complete.

use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use solco_os::Readers;
use tempfile::NamedTempFile;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A draft, which becomes the file at `path` when it is finished.
pub struct Output<'a> {
    path: &'a Path,
    draft: BufWriter<NamedTempFile>,
    delivery: Delivery,
}

enum Delivery {
    Rename(PathBuf),
    /// For a file that a new one could not stand in for, such as one with hard links.
    CopyInto(File),
}

impl<'a> Output<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        Self::for_readers(path, Readers::Anyone)
    }

    /// An output that is no more readable than any of `inputs`, and is none of them.
    pub fn derived_from(inputs: &[PathBuf], path: &'a Path) -> Result<Self> {
        let mut readers = Readers::Anyone;
        for input in inputs {
            refuse_to_overwrite(input, path)?;
            // An input that is missing gets its error when it is read.
            readers = readers.and(input.metadata().map_or(Readers::Nobody, |it| Readers::of(&it)));
        }
        Self::for_readers(path, readers)
    }

    fn for_readers(path: &'a Path, readers: Readers) -> Result<Self> {
        let (draft, delivery) = prepare(path, readers).with_context(|| failure(path))?;
        Ok(Self { path, draft: BufWriter::with_capacity(256 << 10, draft), delivery })
    }

    pub fn path(&self) -> &'a Path {
        self.path
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.write_all(bytes).with_context(|| failure(self.path))
    }

    pub fn finish(self) -> Result<()> {
        let deliver = || -> io::Result<()> {
            let mut draft = self.draft.into_inner()?;
            match self.delivery {
                Delivery::Rename(target) => drop(draft.persist(target)?),
                Delivery::CopyInto(mut file) => {
                    draft.rewind()?;
                    let length = io::copy(draft.as_file_mut(), &mut file)?;
                    file.set_len(length)?;
                }
            }
            Ok(())
        };
        deliver().with_context(|| failure(self.path))
    }
}

pub fn refuse_to_overwrite(input: &Path, output: &Path) -> Result<()> {
    let is_same = input.is_file() && output.is_file() && same_file::is_same_file(input, output)?;
    ensure!(!is_same, "{output:?} is also an input: choose another name for the output");
    Ok(())
}

fn failure(path: &Path) -> String {
    format!("cannot write {path:?}")
}

fn prepare(path: &Path, readers: Readers) -> Result<(NamedTempFile, Delivery)> {
    let target = follow_links(path)?;
    let folder =
        target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut drafts = tempfile::Builder::new();
    drafts.prefix(".solco");
    let Ok(found) = path.metadata() else {
        ensure!(folder.is_dir(), "folder {folder:?} does not exist, so create it first");
        // Not the default opening, whose file only its owner could read.
        let create = |readers: Readers| {
            drafts.make_in(folder, |name| readers.options().write(true).create_new(true).open(name))
        };
        let mut draft = create(readers)?;
        // It has turned out to belong to another group.
        if readers.narrowed(&draft.as_file().metadata()?).is_some() {
            draft = create(Readers::Nobody)?;
        }
        return Ok((draft, Delivery::Rename(target)));
    };
    ensure!(found.is_file(), "it is not a plain file");
    let old = File::options().write(true).open(path)?;
    match old.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another process is writing it, so choose another name")
        }
        _ => _ = old.unlock(),
    }
    let narrowed = readers.narrowed(&found);
    match drafts.tempfile_in(folder) {
        Ok(draft) if can_replace(&draft.as_file().metadata()?, &found) => {
            draft.as_file().set_permissions(narrowed.unwrap_or(found.permissions()))?;
            Ok((draft, Delivery::Rename(target)))
        }
        // A file may be writable in a folder that is not.
        draft => {
            if let Some(permissions) = narrowed {
                old.set_permissions(permissions)
                    .context("it cannot be made as private as the inputs")?;
            }
            Ok((draft.or_else(|_| drafts.tempfile())?, Delivery::CopyInto(old)))
        }
    }
}

/// Where `path` leads, whether or not anything is there yet.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        let Ok(next) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    bail!("its symbolic links form a loop")
}

#[cfg(unix)]
fn can_replace(new: &std::fs::Metadata, old: &std::fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    // The device differs for a file that is mounted by itself, as in a container.
    old.nlink() == 1 && (new.uid(), new.gid(), new.dev()) == (old.uid(), old.gid(), old.dev())
}

/// std does not tell a file's links or its owner here.
#[cfg(not(unix))]
fn can_replace(_: &std::fs::Metadata, _: &std::fs::Metadata) -> bool {
    false
}
