//! Each function makes `count` slices, in its own way.

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

/// With the start of the session, the drain and the trace's bytes.
#[wasm_bindgen]
pub fn scopes(count: u32) -> Result<Vec<u8>, JsError> {
    let session = solco::Session::builder().in_memory(32 << 20).start()?;
    for _ in 0..count {
        solco::trace_event!("app", "work");
    }
    let trace = session.snapshot_bytes()?;
    assert_eq!(session.finish()?.events_lost, 0);
    Ok(trace)
}

#[wasm_bindgen]
pub fn two_clock_reads(count: u32) -> f64 {
    (0..count).map(|_| now() - now()).sum()
}
