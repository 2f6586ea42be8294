//! Who holds the locks that are waited for, and the deadlocks.

use std::io::{self, Write};

use solco_format::locks::{DeadlockStep, LockPicture, LockUser, WaitedLock};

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
    for holder in &lock.holders {
        let verb = if purpose(holder) == " to read" { "read by" } else { "held by" };
        writeln!(out, "{verb:>11}  {}  at {}", printable(&holder.who), place(holder))?;
    }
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
    writeln!(
        out,
        "{how_long:>11}  {who} waits for {lock}{}  at {}",
        purpose(waiter),
        place(waiter)
    )?;
    match blocker.since {
        None => writeln!(
            out,
            "{:>11}    which {other} took{}  at {}",
            "",
            purpose(blocker),
            place(blocker)
        ),
        Some(_) => writeln!(
            out,
            "{:>11}    behind {other}, which waits to write  at {}",
            "",
            place(blocker)
        ),
    }
}

/// The deadlocks come last, where a terminal shows them.
pub fn print(out: &mut impl Write, picture: &LockPicture, now: u64) -> io::Result<()> {
    picture.locks.iter().try_for_each(|lock| print_lock(out, lock, now))?;
    for deadlock in &picture.deadlocks {
        let possible =
            "possible deadlock: it ends only if a wait is given up, or a holder can still go on";
        writeln!(out, "\n{}", if deadlock.is_certain { "deadlock" } else { possible })?;
        deadlock.steps.iter().try_for_each(|step| print_step(out, step, now))?;
    }
    Ok(())
}
