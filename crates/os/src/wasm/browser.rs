//! What a page, a worker and Node.js all have.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use js_sys::Reflect;
use wasm_bindgen::prelude::*;

pub const CLOCK_NAME: &str = "performance.now";

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
    #[wasm_bindgen(js_namespace = console, js_name = warn)]
    fn console_warn(text: &str);
    #[wasm_bindgen(catch, js_name = setTimeout)]
    fn set_timeout(callback: &JsValue, millis: f64) -> Result<JsValue, JsValue>;
}

/// What `path` leads to from `object`, or `undefined`.
pub(super) fn property(object: &JsValue, path: &[&str]) -> JsValue {
    path.iter().fold(object.clone(), |object, name| {
        Reflect::get(&object, &(*name).into()).unwrap_or_default()
    })
}

pub(super) fn global(path: &[&str]) -> JsValue {
    property(&js_sys::global(), path)
}

/// Calls a method, and returns what it has returned or thrown.
pub(super) fn call(
    object: &JsValue,
    method: &str,
    arguments: &[&JsValue],
) -> Result<JsValue, JsValue> {
    let arguments: js_sys::Array = arguments.iter().collect();
    Reflect::apply(
        property(object, &[method]).unchecked_ref::<js_sys::Function>(),
        object,
        &arguments,
    )
}

#[inline]
pub(super) fn now_nanos() -> u64 {
    // Apart, since their sum would not fit a float.
    thread_local!(static ORIGIN: u64 = (global(&["performance", "timeOrigin"]).as_f64().unwrap_or(0.0) * 1e3) as u64 * 1000);
    ORIGIN.with(|origin| origin + (now() * 1e6 + 0.5) as u64)
}

pub fn random() -> u64 {
    (js_sys::Math::random() * (1_u64 << 52) as f64) as u64
}

pub fn warn(text: &str) {
    console_warn(text);
}

fn is_worker() -> bool {
    !global(&["WorkerGlobalScope"]).is_undefined()
}

/// A worker's name, or the file of the page or the script. The rest of its address may hold secrets.
pub(crate) fn page_name() -> String {
    let own = global(&["name"]).as_string().filter(|name| is_worker() && !name.is_empty());
    let file =
        || Some(global(&["location", "pathname"]).as_string()?.rsplit('/').next()?.to_owned());
    own.or_else(file).filter(|name| !name.is_empty()).unwrap_or_else(|| "page".to_owned())
}

pub fn thread_name() -> String {
    if is_worker() { "worker" } else { "main" }.to_owned()
}

/// A page that closes takes its trace with it.
pub fn on_process_exit(_: extern "C" fn()) {}

/// Runs `work` from the event loop, once `delay` has passed. Returns false where there are no timers, as in a worklet.
pub fn after(delay: Duration, work: impl FnOnce() + 'static) -> bool {
    set_timeout(&Closure::once_into_js(work), delay.as_secs_f64() * 1e3).is_ok()
}

/// Lets the event loop run for `duration`.
pub async fn nap(duration: Duration) {
    // It is taken when the time is up.
    let sleeper = Rc::new(RefCell::new(Some(Waker::noop().clone())));
    let own = Rc::clone(&sleeper);
    if after(duration, move || own.take().into_iter().for_each(Waker::wake)) {
        std::future::poll_fn(|context| match &mut *sleeper.borrow_mut() {
            Some(waker) => {
                waker.clone_from(context.waker());
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await;
    }
}

/// Runs `work` after each `period`, until it returns false. That does not keep Node.js from exiting.
pub fn repeat(period: Duration, mut work: impl FnMut() -> bool + 'static) {
    let again = move || {
        if work() {
            repeat(period, work);
        }
    };
    if let Ok(timer) = set_timeout(&Closure::once_into_js(again), period.as_secs_f64() * 1e3)
        && timer.is_object()
    {
        let _ = call(&timer, "unref", &[]);
    }
}
