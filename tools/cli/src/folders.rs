//! The temporary folders that the command shares with the programs that it records.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

#[cfg_attr(not(unix), allow(unused_variables))]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    Ok(())
}

/// Only this user can enter it.
pub fn private_in(parent: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("solco-record-").tempdir_in(parent)
}

/// Only root's programs can become another user.
fn open_to_other_users(path: &Path, mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    let is_root = rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    let is_root = false;
    if is_root { set_mode(path, mode) } else { Ok(()) }
}

/// In memory if that has room for several times `bytes`, so that recording does not write to a disk.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn quick_place(bytes: u64) -> PathBuf {
    #[cfg(target_os = "linux")]
    if rustix::fs::statvfs("/dev/shm").is_ok_and(|room| room.f_bavail * room.f_frsize / 8 >= bytes)
    {
        return "/dev/shm".into();
    }
    std::env::temp_dir()
}

/// For a library to preload. The loader needs a file system that allows code, and splits a path at
/// each colon and space.
pub fn for_library() -> io::Result<TempDir> {
    let allows_code = |_place: &Path| {
        #[cfg(target_os = "linux")]
        return rustix::fs::statvfs(_place)
            .is_ok_and(|it| !it.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC));
        #[cfg(not(target_os = "linux"))]
        true
    };
    let places = ["/tmp".into(), std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
    let suits = |place: &PathBuf| {
        place.is_absolute()
            && !place.to_string_lossy().contains([':', ' ', '$'])
            && allows_code(place)
    };
    let folder = places.into_iter().filter(suits).find_map(|place| private_in(&place).ok());
    let folder =
        folder.ok_or_else(|| io::Error::other("no temporary folder allows code: set TMPDIR"))?;
    open_to_other_users(folder.path(), 0o711)?;
    Ok(folder)
}

/// A folder in which the recorded programs can make files, even after they have become another user.
/// Nobody else can, since only they are told its name.
pub struct DropBox {
    outer: TempDir,
    path: PathBuf,
}

impl DropBox {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let outer = private_in(&std::path::absolute(parent)?)?;
        // std seeds these from the system's random numbers.
        let path = outer.path().join(format!("{:016x}", RandomState::new().hash_one(0)));
        std::fs::create_dir(&path)?;
        open_to_other_users(&path, 0o1733)?;
        open_to_other_users(outer.path(), 0o711)?;
        Ok(Self { outer, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves it in place, for this user alone.
    pub fn keep(self) -> PathBuf {
        let _ = set_mode(&self.outer.keep(), 0o700);
        self.path
    }
}
