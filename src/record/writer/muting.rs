//! Makes a thread's events vanish uncounted while it works for solco: the drain would otherwise feed itself.

use super::{Mode, this_writer};

/// For one of solco's own threads, before it has recorded anything.
pub(crate) fn mute() {
    this_writer().mode.set(Mode::Muted);
}

/// For a thread of the program's, which may be waiting for room in the middle of a record.
pub(crate) fn muted(work: impl FnOnce()) {
    let writer = this_writer();
    // Without a generation, no record takes the inlined path.
    let (mode, generation) = (writer.mode.replace(Mode::Muted), writer.generation.replace(0));
    work();
    writer.mode.set(mode);
    writer.generation.set(generation);
}
