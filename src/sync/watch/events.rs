//! What a wait and a release look like in the trace.
//!
//! A lock is held at most of these events, and an outer one may be at any. So all are [`Urgent`].

use std::fmt::{self, Display};

use solco_format::vocabulary::{category, prefix};

use super::holder::Holder;
use super::party::{LockClaim, Party};
use super::queues::{self, Arrow, Watched};
use crate::record::allocations::Uncounted;
use crate::record::writer::urgent::{self, Urgent};
use crate::sync::terms::{Access, SourceLine};
use crate::{Scope, Span, trace_enabled, trace_instant, trace_scope, trace_span};

const CATEGORY: &str = category::LOCK;
const MAX_HOLDERS_NAMED: usize = 4;

/// Something about each of a lock's first holders.
struct Each<'a, F>(&'a [Holder], F);

impl<T: Display, F: Fn(&Holder) -> T> Display for Each<'_, F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.0.split_first() else {
            return formatter.write_str("unknown");
        };
        self.1(first).fmt(formatter)?;
        rest.iter()
            .take(MAX_HOLDERS_NAMED - 1)
            .try_for_each(|it| write!(formatter, ", {}", self.1(it)))?;
        formatter.write_str(if self.0.len() > MAX_HOLDERS_NAMED { " and more" } else { "" })
    }
}

/// One more than are named, to show that there are more.
fn first_holders(lock: &dyn Watched, waiter: LockClaim) -> Vec<Holder> {
    let holders = lock.holders(MAX_HOLDERS_NAMED + 1);
    if holders.is_empty() && !matches!(waiter.party, Party::Thread(_)) {
        return queues::grants(lock, MAX_HOLDERS_NAMED + 1);
    }
    holders
}

macro_rules! begin_wait {
    ($trace:ident, $guard:ident, $lock:ident, $claim:ident) => {{
        if !trace_enabled!(CATEGORY) {
            return $guard::none();
        }
        let (_own, name) = (Uncounted::begin(), $lock.name().title($claim.access));
        let holders = first_holders($lock, $claim);
        $trace!(
            CATEGORY,
            format_args!("{}{name}", prefix::WAIT),
            lock = %name,
            access = $claim.access.word(),
            at = %SourceLine($claim.line),
            holder = %Each(holders.as_slice(), |it: &Holder| *it),
            held_at = %Each(holders.as_slice(), |it: &Holder| SourceLine(it.claim.line)),
        )
    }};
}

/// Slows down a thread whose locks record faster than the drain writes, unless that would keep another
/// from a lock. Call it without the lock in question.
pub(super) fn keep_pace_with_drain() {
    extern "C" fn must_go_on() -> bool {
        queues::is_in_anothers_way(Party::this_thread())
    }
    urgent::wait_for_spare_room(must_go_on);
}

pub(super) fn begin_threads_wait(lock: &dyn Watched, claim: LockClaim) -> Scope {
    if claim.access == Access::Signal {
        let name = lock.name().title(claim.access);
        return trace_scope!(CATEGORY, format_args!("{}{name}", prefix::WAIT), condvar = %name, at = %SourceLine(claim.line));
    }
    begin_wait!(trace_scope, Scope, lock, claim)
}

pub(super) fn begin_tasks_wait(lock: &dyn Watched, claim: LockClaim) -> Span {
    begin_wait!(trace_span, Span, lock, claim)
}

/// Ends the arrow. It cannot end on the wait itself, which began before the release.
pub(super) fn got(lock: &dyn Watched, access: Access, arrow: Arrow) {
    let name = lock.name().title(access);
    trace_instant!(CATEGORY, format_args!("got {name}"), from = %arrow.from; flow_end = arrow.flow);
}

/// Call it only if there are waiters, and before they can go on. `most` is as for `leave_arrows`.
#[cold]
#[inline(never)]
pub(super) fn release(lock: &dyn Watched, from: Party, access: Access, most: usize) {
    let wakes_others_each_time = matches!(access, Access::Permit | Access::Signal);
    if !trace_enabled!(CATEGORY) || !wakes_others_each_time && queues::is_repeat(lock, from) {
        return;
    }
    let (_own, name) = (Uncounted::begin(), lock.name().title(access));
    let _urgent = Urgent::begin();
    let flows = queues::leave_arrows(lock, from, access, most);
    if !flows.is_empty() {
        let verb = if access == Access::Signal { "notify" } else { "release" };
        trace_instant!(CATEGORY, format_args!("{verb} {name}"); flow = flows);
    }
}
