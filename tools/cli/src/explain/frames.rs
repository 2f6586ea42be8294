//! Whether the CPU or the GPU bounded a frame.

use solco_read::{Slice, SliceKind};

use super::account::{Account, Section};

/// What is busy for this share of a frame is taken to bound it.
const FULL: f64 = 0.85;
/// A thread that waits for a GPU this busy waits more than it works.
const MOST: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Gpu,
    Cpu,
    /// One waited for the other.
    Both,
    Neither,
    /// The thread may have worked beside the GPU, or waited for it.
    Unsure,
}

impl Bound {
    pub fn key(self) -> &'static str {
        ["gpu", "cpu", "both", "neither", "unsure"][self as usize]
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Gpu => "bound by the GPU",
            Self::Cpu => "bound by the CPU",
            Self::Both => "bound by the CPU and the GPU in turn, since they did not overlap",
            Self::Neither => {
                "bound by neither, but by a wait such as vsync or by work that is not traced"
            }
            Self::Unsure => {
                "bound by the GPU if its threads waited for that, and otherwise by the CPU: only thread states can tell"
            }
        }
    }
}

/// The time of the busiest thread.
pub fn cpu_nanos(frame: &Account) -> u64 {
    frame.section(Section::Thread).map(|(_, part)| part.nanos).max().unwrap_or(0)
}

/// `None` unless it is a frame with GPU stages. A busy GPU decides, since a thread may only be waiting for it.
#[inline]
pub fn bound_of(frame: &Slice, account: &Account) -> Option<Bound> {
    if frame.kind() != SliceKind::Frame || account.section(Section::Gpu).next().is_none() {
        return None;
    }
    let [cpu, gpu] =
        [cpu_nanos(account), account.gpu_nanos].map(|nanos| nanos as f64 / account.nanos as f64);
    let has_states = account.section(Section::State).next().is_some();
    Some(match () {
        () if gpu >= FULL => Bound::Gpu,
        () if cpu >= FULL && gpu >= MOST && !has_states => Bound::Unsure,
        () if cpu >= FULL => Bound::Cpu,
        () if cpu + gpu >= FULL => Bound::Both,
        () => Bound::Neither,
    })
}
