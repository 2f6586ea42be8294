//! The named pipe through which the command reaches a process. `unix/local_socket.rs` has the same items.
//!
//! All users share one set of names. So a process refuses a name that exists, and a client checks who has answered.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED,
    ERROR_PIPE_NOT_CONNECTED,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile,
    SECURITY_IDENTIFICATION, WriteFile,
};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, GetNamedPipeServerProcessId, PIPE_REJECT_REMOTE_CLIENTS,
    PIPE_UNLIMITED_INSTANCES,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcesses;

use super::identity::{for_this_user, user_of};
use super::overlapped::{self, Event};
use super::{checked, has_code, owned, wide};
use crate::seam::{self, Call};

const BUFFER_BYTES: u32 = 256 << 10;
const MAX_PROCESSES: usize = 1 << 16;
/// How long a client waits for its turn, and for a write.
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);

fn name_of(pid: u32) -> String {
    format!(r"\\.\pipe\solco-{pid}")
}

pub fn place_of_listeners() -> String {
    "on a named pipe".to_owned()
}

/// Windows documents no way to list pipes, so any process may be listening.
pub fn listening_processes() -> io::Result<BTreeSet<u32>> {
    let (mut pids, mut bytes) = (vec![0_u32; MAX_PROCESSES], 0);
    // SAFETY: the list has room for so many bytes.
    checked(unsafe {
        K32EnumProcesses(pids.as_mut_ptr(), size_of_val(&*pids) as u32, &mut bytes)
    })?;
    Ok(pids.into_iter().take(bytes as usize / 4).collect())
}

/// One end of the pipe, for one client.
fn instance(flags: u32) -> io::Result<OwnedHandle> {
    seam::enter(Call::Open)?;
    let (name, flags) =
        (wide(&name_of(std::process::id())), flags | PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED);
    let (mode, count) = (PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES);
    // SAFETY: the name ends in a NUL, and the call makes a new handle.
    for_this_user(|rights| unsafe {
        owned(CreateNamedPipeW(
            name.as_ptr(),
            flags,
            mode,
            count,
            BUFFER_BYTES,
            BUFFER_BYTES,
            0,
            rights,
        ))
    })
}

pub struct LocalListener {
    /// There is always one, so that the name stays this process's.
    next: OwnedHandle,
    stop: Arc<Event>,
}

impl LocalListener {
    pub fn open(_is_fork: bool) -> io::Result<Self> {
        let next = instance(FILE_FLAG_FIRST_PIPE_INSTANCE).map_err(|cause| {
            let name = name_of(std::process::id());
            io::Error::new(
                cause.kind(),
                format!("cannot listen on {name}, which something else may have: {cause}"),
            )
        })?;
        Ok(Self { next, stop: Arc::new(Event::new()?) })
    }

    /// A function that makes `accept` return early.
    pub fn waker(&self) -> impl Fn() + Send + use<> {
        let stop = Arc::clone(&self.stop);
        move || stop.set()
    }

    /// Nothing can take a pipe away.
    pub fn stay_reachable(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The next client, if one comes within `timeout`. A write to it fails after `patience`.
    pub fn accept(
        &mut self,
        timeout: Duration,
        patience: Duration,
    ) -> io::Result<Option<LocalConnection>> {
        // SAFETY: both stay valid until the call has ended.
        match overlapped::run(&self.next, timeout, &self.stop, |pipe, call| unsafe {
            ConnectNamedPipe(pipe, call)
        }) {
            Ok(None) => return Ok(None),
            // A client was there before the call, and may have left again.
            Err(error)
                if !has_code(&error, ERROR_PIPE_CONNECTED) && !has_code(&error, ERROR_NO_DATA) =>
            {
                return Err(error);
            }
            _ => {}
        }
        let pipe = std::mem::replace(&mut self.next, instance(0)?);
        Ok(Some(LocalConnection { pipe, stop: Event::new()?, patience }))
    }
}

/// The other side sees its end once this is dropped, after all that was written.
pub struct LocalConnection {
    pipe: OwnedHandle,
    stop: Event,
    patience: Duration,
}

impl LocalConnection {
    /// Connects to process `pid`. The error is `NotFound` if that does not listen.
    pub fn to_process(pid: u32) -> io::Result<Self> {
        let (mut options, start, mut server) = (File::options(), Instant::now(), 0);
        // The other side must not be able to act as this user.
        options
            .read(true)
            .write(true)
            .custom_flags(FILE_FLAG_OVERLAPPED)
            .security_qos_flags(SECURITY_IDENTIFICATION);
        let pipe = loop {
            match options.open(name_of(pid)) {
                Err(error)
                    if has_code(&error, ERROR_PIPE_BUSY) && start.elapsed() < CLIENT_PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(2));
                }
                opened => break OwnedHandle::from(opened?),
            }
        };
        // SAFETY: the handle is open, and `server` is valid for the write.
        checked(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut server) })?;
        if server != pid || user_of(pid)? != user_of(std::process::id())? {
            return Err(io::Error::other(format!(
                "{} belongs to another process or user",
                name_of(pid)
            )));
        }
        Ok(Self { pipe, stop: Event::new()?, patience: CLIENT_PATIENCE })
    }

    /// Windows has checked the client against the pipe's rights.
    pub fn is_permitted(&self) -> bool {
        true
    }

    /// `None` if nothing comes within `timeout`, and 0 if nothing more will.
    pub fn read(&self, bytes: &mut [u8], timeout: Duration) -> io::Result<Option<usize>> {
        if self.stop.is_set() {
            return Ok(Some(0));
        }
        let length = bytes.len().min(BUFFER_BYTES as usize) as u32;
        // SAFETY: `bytes` is that long, and stays until the call has ended.
        let start =
            |pipe, call| unsafe { ReadFile(pipe, bytes.as_mut_ptr(), length, null_mut(), call) };
        match overlapped::run(&self.pipe, timeout, &self.stop, start) {
            Err(error)
                if has_code(&error, ERROR_BROKEN_PIPE)
                    || has_code(&error, ERROR_PIPE_NOT_CONNECTED) =>
            {
                Ok(Some(0))
            }
            read => read,
        }
    }

    pub fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        seam::enter(Call::Write)?;
        while !bytes.is_empty() {
            if self.stop.is_set() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            let length = bytes.len().min(BUFFER_BYTES as usize) as u32;
            // SAFETY: `bytes` is that long, and stays until the call has ended.
            let start =
                |pipe, call| unsafe { WriteFile(pipe, bytes.as_ptr(), length, null_mut(), call) };
            let written = overlapped::run(&self.pipe, self.patience, &self.stop, start)?;
            bytes = bytes.get(written.ok_or(io::ErrorKind::TimedOut)?..).unwrap_or_default();
        }
        Ok(())
    }

    /// Ends the other side's `read`, with a byte, since a pipe cannot be half closed.
    pub fn say_done(&self) {
        let _ = self.write_all(&[0]);
    }

    /// Wakes a thread that is blocked on it, and fails all later calls.
    pub fn shut_down(&self) {
        self.stop.set();
    }
}

#[cfg(test)]
mod tests {
    use solco_test_support::Turn;
    use windows_sys::Win32::Security::Authorization::{
        ConvertSecurityDescriptorToStringSecurityDescriptorW, SDDL_REVISION_1,
    };
    use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetKernelObjectSecurity};

    use super::*;

    /// Who may do what, as in `D:P(A;;FA;;;S-1-5-21-1)`.
    fn rights_of(pipe: &OwnedHandle) -> String {
        let (mut descriptor, mut text, part) = ([0_u64; 64], null_mut(), DACL_SECURITY_INFORMATION);
        let descriptor = descriptor.as_mut_ptr().cast();
        // SAFETY: the results are valid for the writes.
        unsafe {
            checked(GetKernelObjectSecurity(pipe.as_raw_handle(), part, descriptor, 512, &mut 0))
                .unwrap();
            checked(ConvertSecurityDescriptorToStringSecurityDescriptorW(
                descriptor,
                SDDL_REVISION_1,
                part,
                &mut text,
                null_mut(),
            ))
            .unwrap();
            super::super::threads::take_text(text)
        }
    }

    #[test]
    fn only_this_user_has_rights() {
        let _turn = Turn::take();
        let rights = rights_of(&LocalListener::open(false).unwrap().next);
        let user = user_of(std::process::id()).unwrap();
        assert!(
            rights.matches('(').count() == 1 && rights.ends_with(&format!(";{user})")),
            "{rights}"
        );
    }

    #[test]
    fn a_name_that_is_taken_is_refused() {
        let (_turn, _first) = (Turn::take(), LocalListener::open(false).unwrap());
        assert!(
            LocalListener::open(false)
                .is_err_and(|error| error.to_string().contains("something else may have"))
        );
    }

    #[test]
    fn a_client_refuses_a_pipe_that_has_another_processs_name() {
        let name = wide(&name_of(1));
        // SAFETY: the name ends in a NUL, and the call makes a new handle.
        let _squatter = unsafe {
            owned(CreateNamedPipeW(name.as_ptr(), PIPE_ACCESS_DUPLEX, 0, 1, 0, 0, 0, null_mut()))
        }
        .unwrap();
        assert!(
            LocalConnection::to_process(1)
                .is_err_and(|error| error.to_string().contains("belongs to another process"))
        );
    }
}
