//! solco's macros on the code that programs really have.

mod futures;
mod keys;

use solco::Session;
use solco_test_support::{Decoded, Turn};

fn record(work: impl FnOnce()) -> Decoded {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    work();
    let report = session.finish().unwrap();
    assert!(report.is_clean(), "{report}");
    Decoded::load(turn.path("trace"))
}
