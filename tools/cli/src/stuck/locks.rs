//! Who holds the locks that are waited for, and the deadlocks.

use std::io::{self, Write};

use solco_format::locks::{Deadlock, DeadlockStep, LockPicture, LockUser, WaitedLock};

use crate::terminal::{printable, time};

fn place(user: &LockUser) -> String {
    printable(&format!("{}:{}", user.file, user.line))
}

pub fn waited(user: &LockUser, now: u64) -> Option<u64> {
    user.since.map(|since| now.saturating_sub(since))
}

fn purpose(user: &LockUser) -> &'static str {
    match user.access.as_str() {
        "shared" | "upgradable" => " to read",
        "upgrade" => " to upgrade",
        _ => "",
    }
}

/// What else is known of a holder, to follow its line.
fn remark(holder: &LockUser, now: u64) -> String {
    let mut remark = String::new();
    if let Some(since) = holder.granted {
        remark +=
            &format!("; that future has not been polled for {}", time(now.saturating_sub(since)));
    }
    if let Some(taker) = &holder.taken_by {
        remark += &format!("; {} took it there", printable(taker));
    }
    if holder.may_have_moved {
        remark += "; the guard may have moved since";
    }
    remark
}

fn print_holder(out: &mut impl Write, holder: &LockUser, now: u64) -> io::Result<()> {
    let (verb, purpose) = match purpose(holder) {
        purpose if holder.granted.is_some() => ("granted to", purpose),
        purpose if holder.taken_by.is_some() => ("used by", purpose),
        // Only a thread is sure to have kept its guard.
        purpose if holder.tid.is_none() => ("taken by", purpose),
        " to read" => ("read by", ""),
        _ => ("held by", ""),
    };
    let who = printable(&holder.who);
    writeln!(out, "{verb:>11}  {who}{purpose}  at {}{}", place(holder), remark(holder, now))
}

fn print_rest(out: &mut impl Write, shown: &[LockUser], count: u64, noun: &str) -> io::Result<()> {
    match count.saturating_sub(shown.len() as u64) {
        0 => Ok(()),
        more => writeln!(out, "{:>11}  and {more} more {noun}", ""),
    }
}

fn print_lock(out: &mut impl Write, lock: &WaitedLock, now: u64) -> io::Result<()> {
    let name = printable(&lock.name);
    writeln!(out, "\n{}{name}", if name.starts_with("lock at ") { "" } else { "lock " })?;
    if lock.holders.is_empty() {
        writeln!(out, "{:>11}  nobody that solco knows of", "held by")?;
    }
    lock.holders.iter().try_for_each(|holder| print_holder(out, holder, now))?;
    print_rest(out, &lock.holders, lock.holder_count, "holding")?;
    for waiter in &lock.waiters {
        let (nanos, who) = (waited(waiter, now).unwrap_or(0), printable(&waiter.who));
        writeln!(out, "{:>11}  {who} waits{}  at {}", time(nanos), purpose(waiter), place(waiter))?;
    }
    print_rest(out, &lock.waiters, lock.waiter_count, "waiting")
}

fn print_step(out: &mut impl Write, step: &DeadlockStep, now: u64) -> io::Result<()> {
    let DeadlockStep { lock, waiter, blocker } = step;
    let [lock, who, other] = [lock, &waiter.who, &blocker.who].map(|text| printable(text));
    let how_long = time(waited(waiter, now).unwrap_or(0));
    let within = waiter.within.as_ref().map(|it| format!(", within {},", printable(it)));
    let (within, at) = (within.unwrap_or_default(), place(waiter));
    writeln!(out, "{how_long:>11}  {who}{within} waits for {lock}{}  at {at}", purpose(waiter))?;
    let cause = if blocker.since.is_some() {
        format!("behind {other}, which waits to write")
    } else if blocker.granted.is_some() {
        format!("which was granted to {other}{}", purpose(blocker))
    } else if blocker.taken_by.is_some() {
        format!("whose guard {other} used last")
    } else {
        format!("which {other} took{}", purpose(blocker))
    };
    writeln!(out, "{:>11}    {cause}  at {}{}", "", place(blocker), remark(blocker, now))
}

fn verdict(deadlock: &Deadlock) -> &'static str {
    if deadlock.is_certain {
        "deadlock"
    } else if deadlock.steps.iter().any(|step| step.blocker.granted.is_some()) {
        "deadlock: a future was granted a lock, and its task waits instead of polling it"
    } else {
        "possible deadlock: it ends only if a wait is given up, or a holder can still go on"
    }
}

pub fn print(out: &mut impl Write, picture: &LockPicture, now: u64) -> io::Result<()> {
    picture.locks.iter().try_for_each(|lock| print_lock(out, lock, now))?;
    let doubt = "unconfirmed cycle: solco cannot see whether each guard is stuck in the next wait";
    let unconfirmed = picture.unconfirmed.iter().map(|it| (doubt, it));
    for (heading, cycle) in unconfirmed.chain(picture.deadlocks.iter().map(|it| (verdict(it), it)))
    {
        writeln!(out, "\n{heading}")?;
        cycle.steps.iter().try_for_each(|step| print_step(out, step, now))?;
    }
    Ok(())
}
