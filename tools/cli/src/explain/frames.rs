//! Whether the CPU or the GPU bounded a frame.

use solco::read::SliceKind;

use super::account::Section;
use super::calls::Explained;

/// What is busy for this share of a frame is taken to bound it.
const FULL: f64 = 0.85;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Gpu,
    Cpu,
    /// One waited for the other.
    Both,
    Neither,
}

impl Bound {
    pub fn key(self) -> &'static str {
        ["gpu", "cpu", "both", "neither"][self as usize]
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Gpu => "bound by the GPU",
            Self::Cpu => "bound by the CPU",
            Self::Both => "bound by the CPU and the GPU in turn, since they did not overlap",
            Self::Neither => {
                "bound by neither, but by a wait such as vsync or by work that is not traced"
            }
        }
    }
}

/// The time of the busiest thread.
pub fn cpu_nanos(frame: &Explained) -> u64 {
    frame.account.section(Section::Thread).map(|(_, part)| part.nanos).max().unwrap_or(0)
}

/// `None` unless it is a frame with GPU stages. A busy GPU decides, since a thread may only be waiting for it.
pub fn bound_of(frame: &Explained) -> Option<Bound> {
    let account = &frame.account;
    if frame.slice.kind() != SliceKind::Frame || account.section(Section::Gpu).next().is_none() {
        return None;
    }
    let [cpu, gpu] =
        [cpu_nanos(frame), account.gpu_nanos].map(|nanos| nanos as f64 / account.nanos as f64);
    Some(match () {
        () if gpu >= FULL => Bound::Gpu,
        () if cpu >= FULL => Bound::Cpu,
        () if cpu + gpu >= FULL => Bound::Both,
        () => Bound::Neither,
    })
}
