//! Waits for the processes that outlive the program, as a daemon does.

use std::path::Path;
use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
use solco_os::procfs;

use crate::terminal::say;

const NAP: Duration = Duration::from_millis(20);
/// Most are about to end, and need no word. After Ctrl-C they get this long.
const MOMENT: Duration = Duration::from_secs(1);

/// Which processes to wait for after the program has ended.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Wait {
    /// Those that were forked and have not called exec, such as a daemon
    Forks,
    /// Every process that the program started
    All,
    /// No process
    None,
}

/// A forked child has its parent's buffer mapped, even before it has one of its own.
#[cfg(target_os = "linux")]
fn find(folder: &Path, wait: Wait, among: Option<&[u32]>) -> Vec<u32> {
    let read = |pid: u32, name| procfs::text(format!("/proc/{pid}/{name}")).unwrap_or_default();
    let name = format!("/{}/", folder.file_name().unwrap_or_default().to_string_lossy());
    let is_wanted = |pid: &u32| match wait {
        Wait::All => read(*pid, "environ").contains(&name) || read(*pid, "maps").contains(&name),
        _ => read(*pid, "maps")
            .split(&name)
            .skip(1)
            .any(|file| !file.starts_with(&format!("{pid}-"))),
    };
    let mut pids: Vec<u32> = among.map_or_else(procfs::processes, Vec::from);
    pids.retain(is_wanted);
    pids
}

/// Only the buffers tell here, so a child that has yet to record anything is missed.
#[cfg(not(target_os = "linux"))]
fn find(folder: &Path, wait: Wait, _among: Option<&[u32]>) -> Vec<u32> {
    std::thread::sleep(NAP);
    let pid = |path: &Path| -> Option<u32> {
        let name = path.file_name()?.to_str()?;
        let from_pid =
            name.split_once(".pid-").map(|it| it.1).or((wait == Wait::All).then_some(name))?;
        crate::buffer::Buffer::open(path).ok().filter(|it| it.has_living_writer())?;
        from_pid.split(['-', '.']).next()?.parse().ok()
    };
    folder.read_dir().into_iter().flatten().flatten().filter_map(|it| pid(&it.path())).collect()
}

/// `folder` holds the buffers.
pub fn wait_for(wait: Wait, folder: &Path, mut was_told_to_end: impl FnMut() -> bool) {
    let (start, mut has_said) = (Instant::now(), false);
    // A process can fork and exit during one look, so it takes two that find nothing.
    let look = || Some(find(folder, wait, None)).filter(|pids| !pids.is_empty());
    while let Some(mut pids) = (wait != Wait::None).then(|| look().or_else(look)).flatten() {
        while let Some(&pid) = pids.first() {
            if start.elapsed() >= MOMENT && was_told_to_end() {
                return;
            } else if start.elapsed() >= MOMENT && !std::mem::replace(&mut has_said, true) {
                say(format_args!(
                    "the program has ended; waiting for {} of its processes, such as pid {pid}. \
                     Ctrl-C writes the trace now",
                    pids.len()
                ));
            }
            std::thread::sleep(NAP);
            pids = find(folder, wait, Some(&pids));
        }
    }
}
