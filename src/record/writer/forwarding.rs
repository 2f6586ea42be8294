//! Records on their way from a guest copy of solco to its host: the guest's half, and then the host's.

use super::{IfLost, Mode, Need, this_writer};
use crate::plugin;
use crate::plugin::table::count::{LOST_ARGUMENT, LOST_EVENT};
use crate::plugin::table::{CopyTable, Span};
use crate::record::allocations::Uncounted;
use crate::record::field::{Fields, MAX_NAME_BYTES, NO_LIMIT, Out, limit_to_fit};
use crate::record::layout::{BARE_WORDS, Group, Header, Kind, OpenScope};
use crate::record::{RecordPermit, registry};

/// Fields up to this size have nothing to cut, and fit into any ring.
const SHORT_WORDS: usize = 48;
const _: () = assert!(SHORT_WORDS <= MAX_NAME_BYTES / 8);

impl Need {
    #[inline(always)]
    fn to_bits(self) -> u64 {
        u64::from(self.generation)
            | u64::from(self.reserve != 0) << 32
            | (self.if_lost as u64) << 40
    }

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        let if_lost = [IfLost::CountArgument, IfLost::Return]
            .into_iter()
            .find(|it| *it as u8 == (bits >> 40) as u8);
        let reserve = if bits >> 32 & 1 == 0 { 0 } else { BARE_WORDS as u8 };
        Self { generation: bits as u32, reserve, if_lost: if_lost.unwrap_or(IfLost::CountEvent) }
    }
}

struct Copying<'a>(std::slice::IterMut<'a, u64>);

impl Out for Copying<'_> {
    #[inline(always)]
    fn word(&mut self, word: u64) {
        if let Some(slot) = self.0.next() {
            *slot = word;
        }
    }
}

#[inline(always)]
pub(super) fn write<F: Fields>(
    host: &CopyTable,
    need: Need,
    header: Header,
    time: u64,
    fields: &F,
) -> Option<(u64, u64)> {
    let position = if size_of::<F>() == 0 {
        (host.write)(need.to_bits(), header.0, time, Span::new(&[]))
    } else {
        // Not generic from here on, so that each callsite adds little code.
        let put = |room: &mut [u64], limit| fields.put(&mut Copying(room.iter_mut()), limit);
        write_fields(host, need, header, time, &|limit| fields.words(limit), &put)
    };
    Some((position.checked_sub(1)?, time))
}

#[inline(never)]
fn write_fields(
    host: &CopyTable,
    need: Need,
    header: Header,
    time: u64,
    words_at: &dyn Fn(usize) -> usize,
    put: &dyn Fn(&mut [u64], usize),
) -> u64 {
    let send = |words: &[u64]| (host.write)(need.to_bits(), header.0, time, Span::new(words));
    if let Some(room) = [0; SHORT_WORDS].get_mut(..words_at(NO_LIMIT)) {
        put(room, NO_LIMIT);
        return send(room);
    }
    let (_own, writer, mut room) = (Uncounted::begin(), this_writer(), Vec::new());
    // An allocator that traces could come back here without end.
    if writer.mode.get() != Mode::Ready {
        return 0;
    }
    writer.mode.set(Mode::Busy);
    let limit = limit_to_fit(words_at, (host.room)(need.generation));
    let position = match limit.filter(|limit| room.try_reserve_exact(words_at(*limit)).is_ok()) {
        Some(limit) => {
            room.resize(words_at(limit), 0);
            put(&mut room, limit);
            send(&room)
        }
        None if need.if_lost == IfLost::Return => 0,
        None => {
            (host.count)(
                need.generation,
                if need.if_lost == IfLost::CountEvent { LOST_EVENT } else { LOST_ARGUMENT },
            );
            0
        }
    };
    drop(room);
    writer.mode.set(Mode::Ready);
    position
}

/// The id and group of the task that this thread is polling in the host, if `permit` is the host's.
#[inline(always)]
pub(crate) fn task_of_host(permit: RecordPermit) -> Option<(u64, Group)> {
    let thread = (plugin::host_of(permit.generation())?.this_thread)();
    (thread.task != 0).then_some((thread.task, Group(thread.group)))
}

/// Fields that a guest has laid out already.
#[derive(Clone, Copy)]
struct Ready<'a>(&'a [u64]);

impl Fields for Ready<'_> {
    #[inline(always)]
    fn words(&self, _: usize) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, _: usize) {
        self.0.iter().for_each(|word| out.word(*word));
    }
}

pub(crate) extern "C" fn write_for_guest(
    need: u64,
    header: u64,
    time: u64,
    fields: Span<'_, u64>,
) -> u64 {
    let (need, header, fields) =
        (Need::from_bits(need), Header(header).without_words(), Ready(fields.get()));
    if need.generation == 0 {
        return 0;
    }
    let written = super::write(need, header, move || time, fields);
    if written.is_none() && header.is(Kind::SpanEnd) {
        registry::recorder(need.generation)
            .inspect(|recorder| _ = recorder.write_common(header, time, &fields));
    }
    written.map_or(0, |(position, _)| position.wrapping_add(1))
}

pub(crate) extern "C" fn end_scope_for_guest(scope: u64, ticks: u64) {
    super::end_scope(OpenScope(scope), ticks);
}

pub(crate) extern "C" fn room_for_guest(generation: u32) -> usize {
    // This gives the thread its ring, if it has none yet.
    let writer = this_writer();
    writer.make_room(Need { generation, reserve: 0, if_lost: IfLost::Return }, &|_| 0);
    let attachment = writer.attachment.take();
    let room =
        attachment.as_ref().map(|it| it.loan.ring.max_record().saturating_sub(2 * BARE_WORDS));
    writer.attachment.set(attachment);
    // A span's end needs no ring of its own.
    room.or_else(|| Some(registry::recorder(generation)?.common_room())).unwrap_or(0)
}
