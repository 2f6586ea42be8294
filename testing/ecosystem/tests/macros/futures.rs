//! `#[solco::trace]` on plain functions that return futures.
#![allow(clippy::manual_async_fn, reason = "that is what is tested")]

use std::cell::Cell;
use std::future::{Ready, poll_fn, ready};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use async_recursion::async_recursion;
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, FusedFuture, LocalBoxFuture};
use solco::trace;
use solco_test_support::{Decoded, Turn};

use crate::record;

/// Is pending once, and then records an instant.
fn work() -> impl Future<Output = u8> + Unpin {
    let mut has_waited = false;
    poll_fn(move |_| match std::mem::replace(&mut has_waited, true) {
        false => Poll::Pending,
        true => {
            solco::trace_instant!("t", "done");
            Poll::Ready(7)
        }
    })
}

fn run<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

fn bars(trace: &Decoded) -> Vec<String> {
    trace.tree_where(|slice| !slice.is_on_thread())
}

/// Asserts that the future is one task, whose bar and second poll cover its `work`.
#[track_caller]
fn assert_is_a_task<F: Future<Output = u8>>(name: &str, call: impl FnOnce() -> F) {
    let trace = record(|| assert_eq!(run(call()), 7));
    assert_eq!(bars(&trace), [name]);
    let (bar, done) = (trace.slices_where(|slice| !slice.is_on_thread())[0], trace.one("done"));
    assert!(bar.start <= done.start && Some(done.start) <= bar.end);
    assert_eq!((bar.number("polls"), bar.number("id")), (2, 1));
    assert_eq!(trace.parent(done).unwrap().name, format!("poll {name}"));
}

#[async_trait]
trait Store: Sync {
    async fn load(&self, id: u8, key: &str) -> u8;

    #[trace("t", id)]
    async fn provided(&self, id: u8) -> u8 {
        work().await * id
    }
}

#[async_trait(?Send)]
trait Local {
    async fn parse(&mut self, text: &str) -> Result<u8, Box<dyn std::error::Error>>;
}

struct Disk(u8);

#[async_trait]
impl Store for Disk {
    #[trace("t", id, key, self.0)]
    async fn load(&self, id: u8, key: &str) -> u8 {
        work().await + self.0 * key.len() as u8 * id
    }
}

#[trace("t")]
async fn awaited() -> u8 {
    work().await
}

#[async_trait(?Send)]
impl Local for Disk {
    #[trace("t"; polls = false)]
    #[tracing::instrument(skip(self))]
    async fn parse(&mut self, text: &str) -> Result<u8, Box<dyn std::error::Error>> {
        let number = Rc::new(text.parse::<u8>()?);
        Ok(awaited().await + *number)
    }
}

#[test]
fn methods_under_async_trait() {
    assert_is_a_task("load", || Disk(0).load(1, "key"));
    assert_is_a_task("provided", || Disk(0).provided(1));
    let trace = record(|| assert_eq!(run(Disk(0).parse("2")).unwrap(), 9));
    assert_eq!(bars(&trace), ["parse", "  awaited"]);
}

#[test]
fn async_recursion_in_either_order() {
    #[trace("t")]
    #[async_recursion]
    async fn above(depth: u8) -> u8 {
        if depth == 0 { work().await } else { below(depth - 1).await }
    }
    #[async_recursion]
    #[trace("t")]
    async fn below(depth: u8) -> u8 {
        above(depth).await
    }
    let trace = record(|| assert_eq!(run(above(1)), 7));
    assert_eq!(bars(&trace), ["above", "below", "above"]);
    assert_eq!(trace.count(|slice| !slice.is_on_thread() && slice.number("polls") == 2), 3);
}

#[trace("t", id)]
fn block(id: u8) -> impl Future<Output = u8> + Send {
    async move { work().await * id }
}

#[trace("t", id)]
fn borrowing(id: u8, factor: &u8) -> impl Future<Output = u8> {
    async { work().await * *factor }
}

#[trace("t", id)]
fn unpin(id: u8) -> impl Future<Output = u8> {
    work()
}

#[trace("t", id)]
fn boxed(id: u8, text: String) -> BoxFuture<'static, u8> {
    let length = text.into_bytes().len() as u8;
    async move { work().await * length }.boxed()
}

#[trace("t", id)]
fn early(id: u8, shared: &Cell<u8>) -> LocalBoxFuture<'_, u8> {
    if id == 1 {
        return Box::pin(work().map(|it| it + shared.get()));
    }
    Box::pin(async { 0 })
}

/// `T` need not be `'static`.
#[trace("t", id)]
fn passed_on<T>(
    id: u8,
    future: Pin<Box<dyn Future<Output = T> + Send + Sync>>,
) -> Pin<Box<dyn Future<Output = T> + Send + Sync>> {
    future
}

trait Service {
    type Future<'a>
    where
        Self: 'a;

    fn call(&mut self, id: u8) -> Self::Future<'_>;
}

impl Service for Disk {
    type Future<'a> = BoxFuture<'a, u8>;

    #[trace("t", id; wakes = false)]
    fn call(&mut self, id: u8) -> Self::Future<'_> {
        let count = &mut self.0;
        work().inspect(move |_| *count += id).boxed()
    }
}

#[test]
fn functions_that_return_futures() {
    fn is_unpin<F: Unpin + Send + Sync>(future: F) -> F {
        future
    }
    let (shared, mut disk) = (Cell::new(0), Disk(0));
    assert_is_a_task("block", || block(1));
    assert_is_a_task("borrowing", || borrowing(1, &1));
    assert_is_a_task("unpin", || is_unpin(unpin(1)));
    assert_is_a_task("boxed", || boxed(1, "x".into()));
    assert_is_a_task("early", || early(1, &shared));
    assert_is_a_task("passed_on", || passed_on(1, Box::pin(work())));
    assert_is_a_task("call", || disk.call(1));

    let _without_a_session = Turn::take();
    assert_eq!([run(unpin(1)), run(early(1, &shared)), run(early(0, &shared))], [7, 7, 0]);
}

#[test]
fn what_a_function_does_before_it_returns_its_future_is_a_scope() {
    #[trace("t")]
    fn prepare() -> impl Future<Output = Result<u8, String>> {
        solco::trace_instant!("t", "preparing");
        async { Ok("7".parse::<u8>().map_err(|error| error.to_string())? + work().await) }
    }
    let trace = record(|| assert_eq!(run(prepare()), Ok(14)));
    assert_eq!(trace.parent(trace.one("preparing")).unwrap().name, "prepare");
    assert_eq!(bars(&trace), ["prepare"]);
}

#[test]
fn a_type_that_has_no_room_for_a_task_keeps_its_scope() {
    type NamedFuture = Ready<u8>;
    #[trace("t", id)]
    fn named(id: u8) -> NamedFuture {
        ready(id)
    }
    #[trace("t", id)]
    fn fused(id: u8) -> impl FusedFuture<Output = u8> {
        ready(id).fuse()
    }
    #[trace("t", id)]
    fn projection(id: u8, pair: &mut (u8, u8)) -> Pin<&mut u8> {
        Pin::new(&mut pair.0)
    }
    let trace = record(|| {
        assert_eq!([run(named(1)), run(fused(1)), *projection(1, &mut (1, 0))], [1; 3]);
    });
    assert_eq!(trace.tree(), ["named", "fused", "projection"]);
    assert_eq!(trace.count(|slice| slice.is_on_thread() && slice.number("id") == 1), 3);
}

#[test]
fn bodies_still_learn_from_the_signature() {
    #[trace("t")]
    fn parsed() -> BoxFuture<'static, Result<u8, Box<dyn std::error::Error>>> {
        Box::pin(async move { Ok("7".parse()?) })
    }
    #[trace("t")]
    fn defaulted() -> impl Future<Output = u8> {
        ready(Default::default())
    }
    #[trace("t")]
    fn either(first: bool) -> BoxFuture<'static, u8> {
        if first { Box::pin(ready(1)) } else { Box::pin(async { 2 }) }
    }
    #[trace("t")]
    #[track_caller]
    fn located() -> impl Future<Output = u32> {
        ready(std::panic::Location::caller().line())
    }
    let trace = record(|| {
        assert_eq!([run(parsed()).unwrap(), run(defaulted()), run(either(false))], [7, 0, 2]);
        assert_eq!(run(located()), line!());
    });
    assert_eq!(bars(&trace), ["parsed", "defaulted", "either", "located"]);
}
