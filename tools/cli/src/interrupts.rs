//! Ctrl-C, and the other ways in which the command is told to end.

use std::io;

/// From now on, each of them calls `hear` on another thread instead of ending the command.
#[cfg(unix)]
pub fn catch(mut hear: impl FnMut() + Send + 'static) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    use crate::record::signals::was_ignored;

    let ending =
        [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|it| *it != SIGHUP || !was_ignored(*it));
    let mut signals = signal_hook::iterator::Signals::new(ending)?;
    std::thread::spawn(move || signals.forever().for_each(|_| hear()));
    Ok(())
}

/// The same, once in a process.
#[cfg(not(unix))]
pub fn catch(hear: impl FnMut() + Send + 'static) -> io::Result<()> {
    ctrlc::set_handler(hear).map_err(io::Error::other)
}
