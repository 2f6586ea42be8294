//! Hands a trace from a page to its user. An error's text follows "because".

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use js_sys::{Array, Object, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;

use super::Instant;
use super::browser::{after, call, global, property, repeat};

/// How long the UI has to load, and a download to start.
const PATIENCE: Duration = Duration::from_secs(60);
const PING_PERIOD: Duration = Duration::from_millis(50);

fn thrown(error: JsValue) -> String {
    property(&error, &["message"])
        .as_string()
        .unwrap_or_else(|| "the browser has refused".to_owned())
}

fn document() -> Result<JsValue, String> {
    let no_page = "only a page can do that: send the bytes there with `postMessage`";
    Some(global(&["document"])).filter(JsValue::is_object).ok_or_else(|| no_page.to_owned())
}

fn with(object: JsValue, properties: &[(&str, &JsValue)]) -> JsValue {
    properties.iter().for_each(|(name, value)| _ = Reflect::set(&object, &(*name).into(), value));
    object
}

pub fn download(trace: &[u8], file_name: &str) -> Result<(), String> {
    let link = call(&document()?, "createElement", &[&"a".into()]).map_err(thrown)?;
    let kind = with(Object::new().into(), &[("type", &"application/octet-stream".into())]);
    let arguments = Array::of2(&Array::of1(&Uint8Array::from(trace)), &kind);
    let blob =
        Reflect::construct(global(&["Blob"]).unchecked_ref::<js_sys::Function>(), &arguments)
            .map_err(thrown)?;
    let address = call(&global(&["URL"]), "createObjectURL", &[&blob]).map_err(thrown)?;
    call(&with(link, &[("href", &address), ("download", &file_name.into())]), "click", &[])
        .map_err(thrown)?;
    after(PATIENCE, move || drop(call(&global(&["URL"]), "revokeObjectURL", &[&address])));
    Ok(())
}

/// The UI answers `PING` with `PONG` once it can take a trace. Messages go to its origin alone.
pub fn open(viewer: &str, trace: &[u8], title: &str) -> Result<(), String> {
    document()?;
    if global(&["crossOriginIsolated"]).is_truthy() {
        return Err(
            "a cross-origin isolated page cannot talk to another window: download the trace"
                .to_owned(),
        );
    }
    let address = Array::of2(&viewer.into(), &global(&["location", "href"]));
    let address =
        Reflect::construct(global(&["URL"]).unchecked_ref::<js_sys::Function>(), &address)
            .map_err(thrown)?;
    let (page, origin) = (global(&[]), property(&address, &["origin"]));
    let window = call(&page, "open", &[&address]).map_err(thrown)?;
    if window.is_null() {
        return Err(
            "the browser has blocked the window: call this from the handler of a click".to_owned()
        );
    }

    let (is_ready, buffer) = (Rc::new(Cell::new(false)), Uint8Array::from(trace).buffer());
    let (ready, sender) = (Rc::clone(&is_ready), window.clone());
    let listener = Closure::<dyn Fn(JsValue)>::new(move |event| {
        if property(&event, &["source"]) == sender && property(&event, &["data"]) == "PONG" {
            ready.set(true);
        }
    });
    call(&page, "addEventListener", &[&"message".into(), listener.as_ref()]).map_err(thrown)?;
    let content = with(Object::new().into(), &[("buffer", &buffer), ("title", &title.into())]);
    let (message, start) = (with(Object::new().into(), &[("perfetto", &content)]), Instant::now());
    repeat(PING_PERIOD, move || {
        if is_ready.get() {
            let _ = call(&window, "postMessage", &[&message, &origin]);
        } else if start.elapsed() < PATIENCE && !property(&window, &["closed"]).is_truthy() {
            let _ = call(&window, "postMessage", &[&"PING".into(), &origin]);
            return true;
        } else {
            crate::warn(
                "the viewer has not taken the trace: its window was closed, it did not load, or this page's \
                 Cross-Origin-Opener-Policy keeps it away",
            );
        }
        let _ = call(&page, "removeEventListener", &[&"message".into(), listener.as_ref()]);
        false
    });
    Ok(())
}
