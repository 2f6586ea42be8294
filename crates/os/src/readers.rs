//! Keeps a file that is made from others no more readable than they are.
//!
//! On Windows a file has its folder's access rules, and nothing here has an effect.

use std::fs::{Metadata, OpenOptions, Permissions};
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};

/// Who may read a file besides its owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readers {
    /// Only the owner.
    Nobody,
    /// The members of the group with this id.
    Group(u32),
    /// There is no limit.
    Anyone,
}

impl Readers {
    /// Those who may read both.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Anyone, readers) | (readers, Self::Anyone) => readers,
            _ if self == other => self,
            _ => Self::Nobody,
        }
    }
}

#[cfg(unix)]
impl Readers {
    /// Those of `source`.
    pub fn of(source: &Metadata) -> Self {
        match source.mode() & 0o044 {
            0o044 => Self::Anyone,
            0o040 => Self::Group(source.gid()),
            // A mode of 0604 shuts a group out, which a file of another group cannot do.
            _ => Self::Nobody,
        }
    }

    /// Options for a new file. Its group is not known yet, so check it with `narrowed` too.
    pub fn options(self) -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(match self {
            Self::Nobody => 0o600,
            Self::Group(_) => 0o660,
            Self::Anyone => 0o666,
        });
        options
    }

    /// The permissions that `file` must get, unless it lets nobody else in.
    pub fn narrowed(self, file: &Metadata) -> Option<Permissions> {
        let forbidden = match self {
            Self::Anyone => 0,
            Self::Group(group) if group == file.gid() => 0o007,
            _ => 0o077,
        };
        (file.mode() & forbidden != 0).then(|| Permissions::from_mode(file.mode() & !forbidden))
    }
}

#[cfg(not(unix))]
impl Readers {
    /// Those of `source`.
    pub fn of(_source: &Metadata) -> Self {
        Self::Anyone
    }

    /// Options for a new file.
    pub fn options(self) -> OpenOptions {
        OpenOptions::new()
    }

    /// The permissions that a file must get.
    pub fn narrowed(self, _file: &Metadata) -> Option<Permissions> {
        None
    }
}

#[cfg(all(test, unix, not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_group_keeps_its_access() {
        let file = tempfile::tempfile().unwrap();
        file.set_permissions(Permissions::from_mode(0o664)).unwrap();
        let found = file.metadata().unwrap();
        let (same, other) = (Readers::Group(found.gid()), Readers::Group(found.gid() ^ 1));
        let mode = |readers: Readers| readers.narrowed(&found).map(|it| it.mode() & 0o777);
        assert_eq!(mode(same.and(Readers::Anyone)), Some(0o660));
        assert_eq!(mode(other), Some(0o600));
        assert_eq!(mode(same.and(other)), Some(0o600));
    }
}
