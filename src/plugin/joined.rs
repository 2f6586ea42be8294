//! A session that another copy of solco in this process runs, and that a plugin's `Session` stands for.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::Path;

use super::table::{CopyTable, Span, Status, request};
use crate::{Error, ErrorKind};

#[derive(Clone, Copy)]
pub(crate) struct Joined {
    generation: u32,
}

impl Joined {
    /// The host's session of this generation, if that still runs.
    pub fn of(generation: u32) -> Option<Self> {
        Some(Self { generation }).filter(|joined| joined.is_recording())
    }

    fn host(self) -> Option<&'static CopyTable> {
        super::host_of(self.generation).filter(|host| (host.status)().has(Status::HAS_SESSION))
    }

    pub fn is_recording(self) -> bool {
        self.host().is_some()
    }

    pub fn set_categories(self, filter: &str) -> Result<(), Error> {
        self.ask(request::SET_CATEGORIES, filter.as_bytes()).map(drop)
    }

    pub fn flush(self) -> Result<(), Error> {
        self.ask(request::FLUSH, &[]).map(drop)
    }

    pub fn snapshot(self, path: &Path) -> Result<(), Error> {
        self.ask(request::SNAPSHOT, path.as_os_str().as_encoded_bytes()).map(drop)
    }

    pub fn trigger(self, reason: &str) -> bool {
        self.ask(request::TRIGGER, reason.as_bytes()).unwrap_or(false)
    }

    fn ask(self, request: u32, text: &[u8]) -> Result<bool, Error> {
        unsafe extern "C" fn fail(reason: *mut c_void, text: Span<'_, u8>) {
            // SAFETY: the host passes back the pointer that it is given below, during that call.
            unsafe { *reason.cast() = Some(String::from_utf8_lossy(text.get()).into_owned()) };
        }
        let host = self
            .host()
            .ok_or_else(|| Error::new(ErrorKind::Finished, "the session has finished"))?;
        let mut reason = None::<String>;
        let answer = (host.steer)(request, Span::new(text), (&raw mut reason).cast(), fail);
        let kind = if request == request::SET_CATEGORIES {
            ErrorKind::InvalidSetting
        } else {
            ErrorKind::Io
        };
        reason.map_or(Ok(answer), |reason| Err(Error::new(kind, reason)))
    }
}
