//! A session that another copy of solco in this process runs, and that a plugin's `Session` stands for.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::Path;

use super::hooks;
use crate::record::copies::table::{Span, Status, Table, request};
use crate::record::writer::spare;
use crate::record::{copies, registry};
use crate::{Error, ErrorKind};

#[derive(Clone, Copy)]
pub(super) struct Joined {
    generation: u32,
}

impl Joined {
    /// The session that this copy's events go to, unless that is its own.
    pub fn find() -> Option<Self> {
        let (_, generation) = registry::host_in_use()?;
        Some(Self { generation }).filter(|joined| joined.is_recording())
    }

    fn host(self) -> Option<&'static Table> {
        copies::host_of(self.generation).filter(|host| (host.status)().has(Status::HAS_SESSION))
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

/// Carries out a guest's request in this copy's session.
pub(crate) fn serve(request: u32, text: &[u8]) -> Result<bool, Error> {
    let handle = || super::Handle { control: hooks::current(), joined: None };
    match request {
        request::BEGIN_URGENT => return Ok(spare::set_urgent(true)),
        request::END_URGENT => return Ok(spare::set_urgent(false)),
        request::WAIT_FOR_SPARE_ROOM => {
            let address = text.try_into().map_or(0, usize::from_ne_bytes);
            let pointer = std::ptr::with_exposed_provenance::<()>(address);
            // SAFETY: with this request a guest passes the address of such a function of its own, and it
            // stays loaded during its call. Null becomes `None`.
            let must_go_on = unsafe {
                std::mem::transmute::<*const (), Option<extern "C" fn() -> bool>>(pointer)
            };
            must_go_on.into_iter().for_each(spare::wait_for_spare_room);
            Ok(())
        }
        request::SET_CATEGORIES => handle().set_categories(&String::from_utf8_lossy(text)),
        request::FLUSH => handle().flush(),
        request::SNAPSHOT => handle().snapshot(crate::os::path_from_bytes(text)),
        request::TRIGGER => return Ok(handle().trigger(&String::from_utf8_lossy(text))),
        _ => Err(Error::setting("the solco that runs this session is too old for that")),
    }
    .map(|()| true)
}
