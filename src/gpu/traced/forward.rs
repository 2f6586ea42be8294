//! Methods that only pass a call on.

/// Writes each method as a call of the same method on `self.$target()`. An argument with `=> function` goes through
/// that function.
macro_rules! forward {
    ($target:ident; $(fn $name:ident(&self $(, $argument:ident: $type:ty $(=> $convert:path)?)*) $(-> $result:ty)?;)*) => {$(
        fn $name(&self $(, $argument: $type)*) $(-> $result)? {
            self.$target().$name($($($convert)?($argument)),*)
        }
    )*};
    ($target:ident; $(fn $name:ident(&mut self $(, $argument:ident: $type:ty $(=> $convert:path)?)*);)*) => {$(
        fn $name(&mut self $(, $argument: $type)*) {
            self.$target().$name($($($convert)?($argument)),*)
        }
    )*};
}

/// The same for methods that are `unsafe` to call.
macro_rules! forward_unsafe {
    ($target:ident; $(fn $name:ident(&self $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {$(
        #[allow(unsafe_code)]
        unsafe fn $name(&self $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: the caller keeps the contract of this very method.
            unsafe { self.$target().$name($($argument),*) }
        }
    )*};
}
