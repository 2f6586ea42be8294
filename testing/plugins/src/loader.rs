//! Loads the plugin as a host does.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// It is unloaded when this is dropped.
pub struct Plugin(*mut c_void);

// SAFETY: the loader's handles may be used on any thread, and the plugin locks its statics.
unsafe impl Sync for Plugin {}
// SAFETY: as above.
unsafe impl Send for Plugin {}

impl Plugin {
    pub fn load(path: &Path) -> Self {
        let path = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the tests have built the library.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        assert!(!handle.is_null(), "cannot load {path:?}");
        Self(handle)
    }

    pub fn run(&self, command: &str, number: u64) -> u64 {
        let command = CString::new(command).unwrap();
        // SAFETY: that is the function's type, and the library is loaded.
        unsafe {
            let run: unsafe extern "C" fn(*const c_char, u64) -> u64 =
                std::mem::transmute(libc::dlsym(self.0, c"plugin_run".as_ptr()));
            run(command.as_ptr(), number)
        }
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        // SAFETY: nothing uses the library any more.
        assert_eq!(unsafe { libc::dlclose(self.0) }, 0);
    }
}
