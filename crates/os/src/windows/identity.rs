//! Whose a process is, and rights that are that user's alone.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION,
};

use super::threads::take_text;
use super::{checked, owned, wide};

/// The user's id, such as `S-1-5-21-1-2-3-1000`.
pub fn user_of(pid: u32) -> io::Result<String> {
    // An id has 68 bytes at most.
    let (mut token, mut found, mut text) = (null_mut(), [0_u64; 16], null_mut());
    // SAFETY: the calls make new handles, and their results are valid for the writes. `found` starts with a
    // `TOKEN_USER`, which points into the rest of it.
    unsafe {
        let process = owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid))?;
        checked(OpenProcessToken(process.as_raw_handle(), TOKEN_QUERY, &mut token))?;
        let (token, bytes, found) = (owned(token)?, size_of_val(&found) as u32, found.as_mut_ptr());
        checked(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            found.cast(),
            bytes,
            &mut 0,
        ))?;
        checked(ConvertSidToStringSidW((*found.cast::<TOKEN_USER>()).User.Sid, &mut text))?;
        Ok(take_text(text))
    }
}

/// Calls `create` with the attributes of an object that only this user can open, and that no child inherits.
///
/// If the process is elevated, so must a client be. A pipe would otherwise be open to that user's ordinary programs.
pub fn for_this_user<T>(
    create: impl FnOnce(&SECURITY_ATTRIBUTES) -> io::Result<T>,
) -> io::Result<T> {
    let label = if is_elevated() { "S:(ML;;NWNR;;;HI)" } else { "" };
    let rights = wide(&format!("D:P(A;;GA;;;{}){label}", user_of(std::process::id())?));
    let mut attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        ..Default::default()
    };
    let descriptor = &mut attributes.lpSecurityDescriptor;
    // SAFETY: the text ends in a NUL, and the descriptor is freed only after its use.
    unsafe {
        checked(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rights.as_ptr(),
            SDDL_REVISION_1,
            descriptor,
            null_mut(),
        ))?;
        let made = create(&attributes);
        LocalFree(attributes.lpSecurityDescriptor);
        made
    }
}

fn is_elevated() -> bool {
    use windows_sys::Win32::Security::TokenElevation;
    /// `GetCurrentProcessToken`, which is no function but a constant.
    const OWN_TOKEN: isize = -4;
    let mut is_elevated = 0_u32;
    // SAFETY: the result has the layout of a `TOKEN_ELEVATION`.
    unsafe {
        GetTokenInformation(
            OWN_TOKEN as _,
            TokenElevation,
            (&raw mut is_elevated).cast(),
            4,
            &mut 0,
        )
    };
    is_elevated != 0
}
