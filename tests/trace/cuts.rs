//! Wherever a trace is cut, a slice is exact or unfinished.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::mpsc::channel;
use std::task::{Context, Poll, Waker};

use solco::prelude::*;
use solco_test_support::{Decoded, Turn, assert_between};

use crate::{Gate, Window, timed};

type Request = Pin<Box<dyn Future<Output = ()> + Send>>;

async fn pause() {
    let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
    poll_fn(|_| polls.next().unwrap()).await;
}

/// Takes four polls. The nested task begins in the second, and ends in the third.
fn request(id: usize, text: &str) -> Request {
    Box::pin(trace_task!("t", "request", id, text; polls = false).wrap(async move {
        pause().await;
        trace_task!("t", "query", id; polls = false).wrap(pause()).await;
        pause().await;
    }))
}

fn poll(request: &mut Request) -> Window {
    timed(|| request.as_mut().poll(&mut Context::from_waker(Waker::noop()))).1
}

/// Runs `count` requests, `at_once` at a time, with each second poll on another thread, whose ring
/// is drained later. Returns the windows of each one's polls.
fn serve(count: usize, at_once: usize, text: &str) -> Vec<[Window; 4]> {
    let ((to_other, inbox), (to_this, replies)) = (channel::<Vec<Request>>(), channel());
    let other = std::thread::spawn(move || {
        for mut requests in inbox {
            let windows: Vec<_> = requests.iter_mut().map(poll).collect();
            to_this.send((requests, windows)).unwrap();
        }
    });
    let mut all = Vec::new();
    for first in (0..count).step_by(at_once) {
        let mut requests: Vec<_> = (first..first + at_once).map(|id| request(id, text)).collect();
        let mut polls = VecDeque::<Vec<_>>::from([requests.iter_mut().map(poll).collect()]);
        to_other.send(requests).unwrap();
        let (mut requests, windows) = replies.recv().unwrap();
        polls.push_back(windows);
        (0..2).for_each(|_| polls.push_back(requests.iter_mut().map(poll).collect()));
        all.extend((0..at_once).map(|at| [0, 1, 2, 3].map(|poll| polls[poll][at])));
    }
    drop(to_other);
    other.join().unwrap();
    all
}

/// Returns how many are finished.
fn assert_exact_or_unfinished(trace: &Decoded, polls: &[[Window; 4]]) -> usize {
    let mut finished = 0;
    for (name, first, last) in [("request", 0, 3), ("query", 1, 2)] {
        for slice in trace.named(name) {
            let polls = polls[slice.number("id") as usize];
            assert_between(slice.start, polls[first]);
            slice.end.inspect(|end| assert_between(*end, polls[last]));
            finished += usize::from(slice.is_finished());
        }
    }
    finished
}

#[test]
fn at_a_size_limit() {
    let (turn, gate) = (Turn::take(), Gate::default());
    let session = Session::builder().writer(gate.writer(&turn)).max_size(64 << 10).start().unwrap();
    // So that one pass finds all of it.
    gate.shut();
    let polls = serve(1000, 50, "");
    gate.open();
    assert!(session.finish().unwrap().events_lost > 0);
    assert!(assert_exact_or_unfinished(&Decoded::load_lossy(turn.path("trace")), &polls) >= 100);
}

#[test]
fn in_rotated_files() {
    // The second has more open at once than there is room to remember.
    for (count, at_once, text_bytes, file_bytes) in
        [(3000, 50, 0, 64 << 10), (10_000, 10_000, 4000, 13 << 20)]
    {
        let turn = Turn::take();
        let builder = Session::builder().file(turn.path("trace")).rotate(file_bytes, 1000);
        // Rings that hold it all, so that a slow drain loses nothing.
        let builder = builder.ring_size(64 << 20);
        let session = builder.start().unwrap();
        let polls = serve(count, at_once, &"x".repeat(text_bytes));
        let report = session.finish().unwrap();
        assert_eq!((report.events_lost, report.starts_not_kept != 0), (0, at_once > 50));

        let files: Vec<_> =
            turn.path("").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
        let check = |path| assert_exact_or_unfinished(&Decoded::load_excerpt(path), &polls);
        let finished: usize = files.iter().map(check).sum();
        assert!(files.len() > 2 && finished + report.starts_not_kept as usize >= 2 * count);
    }
}

#[test]
fn spans_that_borrow_a_track_keep_their_own_times() {
    let mut windows = Vec::new();
    let trace = crate::record(|| {
        // Some end at once, some out of order, some after the batch, and some on another thread.
        let mut open = VecDeque::new();
        for id in 0..20_000_usize {
            let (span, begin) = timed(|| trace_span!("t", "span", id));
            windows.push((begin, begin));
            open.push_back((id, span));
            let ending = match id % 1000 {
                0..300 => open.pop_back(),
                300..400 => None,
                400..990 => open.remove(open.len() - 1 - id * 7 % 90),
                _ => open.pop_front(),
            };
            if let Some((id, span)) = ending {
                let end = move || timed(|| drop(span)).1;
                windows[id].1 =
                    if id % 97 == 0 { std::thread::spawn(end).join().unwrap() } else { end() };
            }
        }
        open.into_iter().for_each(|(id, span)| windows[id].1 = timed(|| drop(span)).1);
    });
    crate::assert_times(&trace, "span", &windows);
    let uuids: std::collections::HashSet<_> =
        trace.named("span").iter().map(|it| it.track.uuid).collect();
    assert!(uuids.len() < 16_000, "{} uuids, so few were borrowed", uuids.len());
}
