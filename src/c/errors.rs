//! `solco_error`.

use std::fmt::Display;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[repr(C)]
pub(crate) struct ErrorText([MaybeUninit<u8>; 512]);

/// Runs `work`. If that fails or panics, it says why in `error`.
pub(super) fn attempt<T, E: Display>(
    error: Option<&mut ErrorText>,
    work: impl FnOnce() -> Result<T, E>,
) -> Option<T> {
    let _uncancellable = crate::os::Uncancellable::begin();
    let result = catch_unwind(AssertUnwindSafe(|| work().map_err(|cause| cause.to_string())));
    let result = result.unwrap_or_else(|_| Err("solco has panicked".to_owned()));
    if let Some(ErrorText(room)) = error {
        let message = result.as_ref().err().map_or("", String::as_str);
        let end = (0..room.len()).rfind(|end| message.is_char_boundary(*end)).unwrap_or(0);
        room.iter_mut()
            .zip(message.bytes().take(end).chain([0]))
            .for_each(|(slot, byte)| _ = slot.write(byte));
    }
    result.ok()
}

#[unsafe(no_mangle)]
extern "C" fn solco_warn_(message: super::CText) {
    super::guarded(|| message.lossy().into_iter().for_each(crate::os::warn));
}
