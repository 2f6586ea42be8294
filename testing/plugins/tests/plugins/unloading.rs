//! Plugins that are unloaded, and loaded again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use solco::prelude::*;
use solco_test_support::Turn;

use crate::loader::Plugin;
use crate::{is_mapped, plugin_file, record};

/// The bytes that `malloc` has given out, to the host and to plugins.
fn allocated() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::mallinfo2() }.uordblks
}

#[test]
fn a_thousand_loads_keep_their_names_and_leave_nothing_behind() {
    let turn = Turn::take();
    let (path, is_done) = (plugin_file(&turn, "reloaded.so"), AtomicBool::new(false));
    let mut growth = 0;
    let (trace, report) = record(&turn, Session::builder(), |session| {
        std::thread::scope(|threads| {
            // This thread runs every plugin, and outlives them all.
            let ((send, plugins), (send_back, done)) =
                (mpsc::channel::<Arc<Plugin>>(), mpsc::channel());
            threads.spawn(move || {
                plugins
                    .into_iter()
                    .for_each(|it| send_back.send((it.run("work", 0), drop(it))).unwrap())
            });
            // Each change of the filter visits the plugins.
            threads.spawn(|| {
                for filter in ["plugin", "plugin,other"]
                    .into_iter()
                    .cycle()
                    .take_while(|_| !is_done.load(Relaxed))
                {
                    session.set_categories(filter).unwrap();
                }
            });
            let mut before = 0;
            for round in 0..1000 {
                let plugin = Arc::new(Plugin::load(&path));
                send.send(Arc::clone(&plugin)).unwrap();
                plugin.run("work", 1);
                done.recv().unwrap();
                if round == 200 {
                    before = allocated();
                }
            }
            growth = allocated().saturating_sub(before);
            is_done.store(true, Relaxed);
            assert!(!is_mapped("reloaded.so"));
        });
    });
    assert!(report.is_clean() && trace.tree() == ["edition-A"; 2000], "{report}");
    // The clock's map and the drain's buffers are still filling. One leaked callsite a load would be more.
    assert!(growth < 250_000, "{growth}");
}

#[test]
fn changed_code_is_loaded_from_the_same_path() {
    let turn = Turn::take();
    let path = plugin_file(&turn, "changing.so");
    let (trace, _) = record(&turn, Session::builder(), |_| {
        Plugin::load(&path).run("work", 0);
        let mut code = std::fs::read(&path).unwrap();
        let name = code.windows(9).position(|it| it == b"edition-A").unwrap();
        code[name + 8] = b'B';
        std::fs::write(&path, code).unwrap();
        Plugin::load(&path).run("work", 0);
    });
    assert_eq!(trace.tree(), ["edition-A", "edition-B"]);
}
