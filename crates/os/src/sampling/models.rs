//! loom's models of the timers' mailbox, whose own file must also build without std.

use std::sync::atomic::Ordering::Relaxed;

use solco_test_atomics::{explore, spawn};

use super::timers::mailbox::{Kind, Mailbox};
use crate::Region;

#[test]
fn a_slot_goes_round_with_each_message_whole() {
    explore(|| {
        let region = Region::anonymous(Mailbox::words(1)).unwrap();
        let own = region.clone();
        let writer = spawn(move || {
            let send = |number: &u64| {
                let Some(draft) = Mailbox::new(&own).unwrap().claim(Kind::Sample) else {
                    return false;
                };
                draft.slot.number.store(*number, Relaxed);
                draft.publish(0);
                true
            };
            (1..=2).filter(send).collect::<Vec<_>>()
        });
        let mut received = Vec::new();
        let mut take = || {
            Mailbox::new(&region)
                .unwrap()
                .take(u64::MAX, |slot| received.push(slot.number.load(Relaxed)))
        };
        take();
        let sent = writer.join().unwrap();
        take();
        assert_eq!(received, sent);
    });
}
