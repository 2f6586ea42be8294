//! `crate = path` on the attribute, in a crate where `::solco` is something else.
#![cfg(all(feature = "record", feature = "attributes"))]

extern crate core as solco;
extern crate solco as profiler;

use std::pin::Pin;

use futures::executor::block_on;
use profiler::{Session, trace};
use solco_test_support::{Decoded, Turn};

mod engine {
    pub(crate) use profiler as tracer;
}

#[trace(crate = profiler)]
fn alone() {}

#[trace(crate = ::profiler, "t", "named", number)]
fn with_everything(number: u8) {}

/// After the category, `crate` is the key of an argument.
#[trace(crate = crate::engine::tracer, "t", crate = "serde")]
fn compile() {}

#[trace(crate = engine::tracer; polls = false)]
async fn asynchronous() {}

#[trace(crate = profiler, "t")]
fn block() -> impl Future<Output = ()> {
    let number = 1;
    async move { assert_eq!(number, 1) }
}

#[trace(crate = profiler, "t")]
fn opaque() -> impl Future<Output = ()> {
    std::future::ready(())
}

#[trace(crate = profiler, "t")]
fn boxed() -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(std::future::ready(()))
}

macro_rules! traced {
    ($name:ident) => {
        #[trace(crate = $crate::engine::tracer, "t")]
        fn $name() {}
    };
    ($name:ident, $path:path) => {
        #[trace(crate = $path, "t")]
        fn $name() {}
    };
}

traced!(through_dollar_crate);
traced!(through_fragment, engine::tracer);

#[test]
fn every_shape_of_function_finds_solco_at_the_path() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    alone();
    with_everything(3);
    compile();
    through_dollar_crate();
    through_fragment();
    block_on(async { (asynchronous().await, block().await, opaque().await, boxed().await) });
    session.finish().unwrap();

    let trace = Decoded::load(turn.path("trace"));
    assert_eq!(
        trace.tree_where(|it| it.is_on_thread())[..5],
        ["alone", "named", "compile", "through_dollar_crate", "through_fragment"]
    );
    assert_eq!(
        trace.tree_where(|it| !it.is_on_thread()),
        ["asynchronous", "block", "opaque", "boxed"]
    );
    assert_eq!([&trace.one("alone").category, &trace.one("named").category], ["renamed", "t"]);
    assert_eq!(["named", "compile"].map(|it| trace.arguments(it)), [["number=3"], ["crate=serde"]]);
    assert!(trace.named("poll asynchronous").is_empty());
}
