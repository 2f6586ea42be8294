//! What must hold of every snapshot, however busy the program is.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};

use solco::{Session, trace_task};
use solco_test_support::{Decoded, Turn, rounds};

#[test]
fn each_snapshot_has_a_uuid_of_its_own() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(1 << 20).start().unwrap();
    let uuid_packet = || {
        session.snapshot(turn.path("trace")).unwrap();
        let bytes = std::fs::read(turn.path("trace")).unwrap();
        bytes[..2 + usize::from(bytes[1])].to_vec()
    };
    let (first, second) = (uuid_packet(), uuid_packet());
    // The packet ends with `lsb`, which takes ten bytes if it is negative.
    let ((session, one), (same_session, other)) =
        (first.split_last_chunk::<11>().unwrap(), second.split_last_chunk::<11>().unwrap());
    assert_eq!((session, one[0], other[0]), (same_session, 2 << 3, 2 << 3));
    assert_ne!(one, other);
}

/// Is pending once.
async fn pause() {
    let mut has_paused = false;
    let poll = |_: &mut Context<'_>| match std::mem::replace(&mut has_paused, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    };
    std::future::poll_fn(poll).await;
}

#[test]
fn nested_tasks_that_change_threads_are_exact_or_unfinished() {
    let (turn, is_over) = (Turn::take(), &AtomicBool::new(false));
    let session = Session::builder().in_memory(512 << 10).max_threads(4).start().unwrap();
    let (to_first, first) = mpsc::channel();
    let (to_second, second) = mpsc::channel();
    for _ in 0..8 {
        let request = trace_task!("t", "outer").wrap(async {
            while !is_over.load(Relaxed) {
                trace_task!("t", "inner").wrap(pause()).await;
                pause().await;
                pause().await;
            }
        });
        to_first.send(Some(Box::pin(request))).unwrap();
    }
    let mut wrong = 0;
    std::thread::scope(|threads| {
        for (inbox, other) in [(first, to_second.clone()), (second, to_first.clone())] {
            threads.spawn(move || {
                while let Ok(Some(mut task)) = inbox.recv() {
                    if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                        let _ = other.send(Some(task));
                    }
                }
            });
        }
        let paths: Vec<_> = (0..rounds(30, 100)).map(|it| turn.path(&it.to_string())).collect();
        let taken = paths.iter().try_for_each(|path| session.snapshot(path));
        is_over.store(true, Relaxed);
        drop((to_first.send(None), to_second.send(None)));
        taken.unwrap();
        for path in paths {
            // No outer task had ended by then.
            wrong += Decoded::load(path)
                .count(|it| it.name == "outer" && !it.is_on_thread() && it.is_finished());
        }
    });
    assert_eq!(wrong, 0);
}
