//! What `Heap` does at each call: a few sums in thread-locals, and now and then a sample.
//!
//! Nothing here waits, or calls the global allocator.

mod blocks;
pub(crate) mod live_bytes;
mod pace;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

pub(crate) use blocks::WatchedBlock;
pub(crate) use pace::USUAL_INTERVAL;
use pace::{MAX_BACKLOG, Pace, least_interval};

use crate::os::sampling::Registers;
use crate::os::sampling::own_stack::{StackCopies, on_spare_stack};
use crate::record::allocations::{
    ACCOUNT, Account, Allocated, OwnWork, PROFILE, Uncounted, with_account,
};
use crate::record::writer;
use crate::{Error, os};

/// An allocation that was chosen.
pub(crate) struct Sample {
    pub profile: u32,
    pub block: WatchedBlock,
    pub nanos: u64,
    pub size: usize,
    /// The mean of the bytes between samples, when it was chosen.
    pub interval: u64,
}

pub(crate) static SAMPLES: StackCopies<Sample> = StackCopies::new();
pub(crate) static SAMPLES_LOST: AtomicU64 = AtomicU64::new(0);
/// When it changes, each thread thinks again about its next sample.
static ROUND: AtomicU32 = AtomicU32::new(0);
/// Whether this process was forked since the table of blocks was last cleared.
static IS_FORK: AtomicBool = AtomicBool::new(false);

struct ThreadSampler {
    /// The round and the profile that `due` is for.
    round: Cell<u32>,
    profile: Cell<u32>,
    /// The allocation that takes the thread's bytes up to here is the next sample.
    due: Cell<u64>,
    pace: Cell<Pace>,
}

thread_local!(static SAMPLER: ThreadSampler = const {
    ThreadSampler { round: Cell::new(0), profile: Cell::new(0), due: Cell::new(0), pace: Cell::new(Pace::UNSEEDED) }
});

impl ThreadSampler {
    #[inline(always)]
    fn is_due(&self, bytes: u64) -> bool {
        self.has_reached_sample(bytes) || self.round.get() != ROUND.load(Relaxed)
    }

    /// Takes no sample until the round after `round`.
    fn rest(&self, round: u32, bytes: u64) {
        self.round.set(round);
        self.profile.set(0);
        self.due.set(bytes.wrapping_add(i64::MAX as u64));
    }

    #[inline(always)]
    fn has_reached_sample(&self, bytes: u64) -> bool {
        bytes.wrapping_sub(self.due.get()) as i64 >= 0
    }
}

/// An `address` of 0 is an allocation that failed.
#[inline(always)]
pub(super) fn allocated(address: usize, size: usize) {
    if address == 0 {
        return;
    }
    let one = Allocated { bytes: size as u64, count: 1 };
    let add = |own: &Account| {
        (own.allocated.update(|all| all.plus(one)), own.allocated.get().bytes, own.headroom())
    };
    let ((), bytes, headroom) = ACCOUNT.with(add);
    if headroom < 0 || SAMPLER.with(|own| own.is_due(bytes)) {
        catch_up(address, size, bytes);
    }
}

#[inline(always)]
pub(super) fn freeing(address: usize, size: usize) {
    live_bytes::subtract(size);
    if PROFILE.load(Relaxed) != 0 && blocks::may_hold(address) {
        blocks::note_free(address);
    }
}

/// The address of a sampled block that `realloc` may free, or 0.
pub(super) struct Moving(usize);

#[inline(always)]
pub(super) fn moving(address: usize) -> Moving {
    let is_sampled = PROFILE.load(Relaxed) != 0 && blocks::may_hold(address);
    Moving(if is_sampled && blocks::begin_move(address) { address } else { 0 })
}

#[inline(always)]
pub(super) fn moved(Moving(address): Moving, old_size: usize, has_succeeded: bool) {
    if address != 0 {
        blocks::end_move(address, has_succeeded);
    }
    if has_succeeded {
        live_bytes::subtract(old_size);
    }
}

/// `bytes` is the thread's count, with this allocation.
#[cold]
#[inline(never)]
fn catch_up(address: usize, size: usize, bytes: u64) {
    if ACCOUNT.with(Account::headroom) < 0 {
        live_bytes::publish();
    }
    if !SAMPLER.with(|own| own.is_due(bytes))
        || ACCOUNT.with(|own| own.before_uncounted.get().is_some())
    {
        return;
    }
    // Before the profile is read, so that the start of one is not missed.
    let round = ROUND.load(Acquire);
    if PROFILE.load(Relaxed) == 0 || os::is_own_thread() {
        return SAMPLER.with(|own| own.rest(round, bytes));
    }
    // An allocator that also stands in for `malloc` is called again from in here.
    let _own = Uncounted::begin();
    // Without a stack, the next allocation tries again.
    on_spare_stack(&mut |registers| consider(address, size, bytes, registers));
}

/// Takes a sample if one is due.
fn consider(address: usize, size: usize, bytes: u64, registers: &Registers) {
    let (round, profile) = (ROUND.load(Acquire), PROFILE.load(Relaxed));
    SAMPLER.with(|own| {
        let is_new_round = own.round.replace(round) != round;
        let (is_new, mut pace) = (own.profile.replace(profile) != profile, own.pace.get());
        if profile == 0 {
            return own.rest(round, bytes);
        }
        let (nanos, least) = (os::boot_nanos(), least_interval(live_bytes::now(), SAMPLES.bytes()));
        if is_new {
            writer::reconsider_measures();
            pace = Pace::new(nanos, os::thread_id());
        }
        if is_new || is_new_round && pace.relax(nanos, least) {
            own.due.set(bytes.wrapping_sub(size as u64).wrapping_add(pace.draw()));
        }
        if own.has_reached_sample(bytes) {
            let interval = pace.interval();
            let sample = |block| Sample { profile, block, nanos, size, interval };
            let copied = take_sample(address, sample, registers);
            pace.pay(nanos, copied.unwrap_or(0), least);
            own.due.set(bytes.wrapping_add(pace.draw()));
        }
        own.pace.set(pace);
    });
}

/// Returns how many bytes of the stack it copied.
fn take_sample(
    address: usize,
    sample: impl FnOnce(WatchedBlock) -> Sample,
    registers: &Registers,
) -> Option<usize> {
    let block = (SAMPLES.bytes() < MAX_BACKLOG).then(|| WatchedBlock::new(address)).flatten();
    let pushed = block.and_then(|block| SAMPLES.push(sample(block), *registers));
    SAMPLES_LOST.fetch_add(pushed.is_none().into(), Relaxed);
    pushed
}

/// Starts to sample, and returns the new profile's number. One thread at a time may profile.
pub(crate) fn start_profile() -> u32 {
    static PROFILES: AtomicU32 = AtomicU32::new(0);
    extern "C" fn nothing() {}
    extern "C" fn in_child() {
        PROFILE.store(0, Relaxed);
        IS_FORK.store(true, Relaxed);
    }
    let profile = PROFILES.fetch_add(1, Relaxed) % u32::MAX + 1;
    if profile == 1 {
        os::on_fork(nothing, nothing, in_child);
    }
    // Whoever would have dropped them is not in this process.
    if IS_FORK.swap(false, Relaxed) {
        SAMPLES.clear();
        blocks::clear();
    }
    SAMPLES_LOST.store(0, Relaxed);
    PROFILE.store(profile, Relaxed);
    start_round();
    profile
}

/// Lets the threads that have allocated very fast notice if they have slowed down.
pub(crate) fn start_round() {
    ROUND.fetch_add(1, Release);
}

pub(crate) fn stop_profile() {
    PROFILE.store(0, Relaxed);
}

/// For a call of the session's API. It also makes the caller's part of the live bytes exact.
pub(crate) fn own_work() -> OwnWork {
    thread_local!(static HAS_WAITED: Cell<bool> = const { Cell::new(false) });
    // A thread's first wait on a channel allocates something that its exit frees, outside any such call.
    if !HAS_WAITED.replace(true) {
        let (_own, (_sender, receiver)) =
            (Uncounted::begin(), std::sync::mpsc::sync_channel::<()>(0));
        let _ = receiver.recv_timeout(std::time::Duration::ZERO);
    }
    live_bytes::publish();
    OwnWork::begin()
}

pub(crate) fn check_available() -> Result<(), Error> {
    let count = || with_account(|own| own.allocated.get().count);
    let (_own, before) = (OwnWork::begin(), count());
    drop(std::hint::black_box(Box::new(0_u8)));
    (count() != before).then_some(()).ok_or_else(|| {
        Error::setting(
            "a heap profile needs `solco::Heap` as the global allocator: add `#[global_allocator] static \
             HEAP: solco::Heap<System> = solco::Heap::new(System);`",
        )
    })
}
