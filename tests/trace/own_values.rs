//! A user's own types as arguments.

use std::cell::Cell;
use std::sync::Arc;

use solco::prelude::*;
use solco::{PlainValue, Value};

use crate::{record, record_with};

/// Defines a type that holds one thing, and what stands for it.
macro_rules! own_type {
    ($name:ident($inner:ty), |$it:ident| $value:expr) => {
        struct $name($inner);

        impl Value for $name {
            fn trace_value(&self) -> impl PlainValue {
                let $it = &self.0;
                $value
            }
        }
    };
}

own_type!(Id(u64), |id| *id);
own_type!(Label(String), |text| text.as_str());
own_type!(Hex(u8), |byte| format!("{byte:#x}"));
own_type!(Point([f32; 2]), |both| both);
own_type!(Owner(Option<Id>), |id| id.trace_value());
own_type!(Team(Vec<Id>), |ids| ids.iter().map(Id::trace_value).collect::<Vec<_>>());
own_type!(Noisy(Cell<u32>), |calls| {
    calls.set(calls.get() + 1);
    trace_event!("t", "converting");
    calls.get()
});

pub fn own_types() {
    let (id, label, point) = (Id(7), Label("ada".into()), Point([0.5, 2.0]));
    trace_instant!("t", "direct", id, label, hex = Hex(255), point);
    let (some, none, shared) = (Some(&id), None::<Id>, Arc::new(Id(8)));
    let (owner, team) = (Owner(Some(Id(9))), Team(vec![Id(1), Id(2)]));
    trace_instant!("t", "wrapped", some, none, shared, owner, team);
    trace_scope!("t", "own scope", point).arg("point", &id);
    trace_span!("t", "own span", id).arg("label", label);
    futures::executor::block_on(trace_task!("t", "own task", hex = Hex(1)).wrap(async {}));
}

#[test]
fn they_show_as_what_they_convert_to() {
    let trace = record(own_types);
    let shown = |name| trace.arguments(name).join(" ");
    assert_eq!(shown("direct"), "hex=0xff id=7 label=ada point[0]=0.5 point[1]=2.0");
    assert_eq!(trace.one("direct").number("id"), 7);
    assert_eq!(shown("wrapped"), "none=None owner=9 shared=8 some=7 team[0]=1 team[1]=2");
    assert_eq!(shown("own scope"), "point[0]=0.5 point[1]=2.0 point_later=7");
    assert_eq!(shown("own span"), "id=7 label=ada");
    assert_eq!(trace.one("own task").text("hex"), "0x1");
}

#[test]
fn a_long_one_is_cut() {
    let trace = record(|| trace_instant!("t", "long", label = Label("x".repeat(70_000))));
    assert_eq!(trace.one("long").text("label"), "x".repeat(64 << 10) + "…[cut]");
}

#[test]
fn the_conversion_runs_once_if_the_category_is_on_and_may_trace() {
    let noisy = Noisy(Cell::new(0));
    let (trace, _) = record_with(Session::builder().categories("-off"), |_| {
        trace_scope!("off", "scope", noisy).arg("late", &noisy);
        trace_scope!("t", "scope", noisy).arg("late", &noisy);
    });
    assert_eq!(trace.tree(), ["converting", "scope", "  converting"]);
    assert_eq!(trace.arguments("scope"), ["late=2", "noisy=1"]);
    assert_eq!(noisy.0.get(), 2);
}
