//! The backend's object inside a public one. wgpu hands it to backends, but has no getter for it.
#![allow(unsafe_code)]

use super::wgpu::{self, custom};

macro_rules! getter {
    ($name:ident: $public:ty => $inner:ty) => {
        pub fn $name(public: &$public) -> $inner {
            const {
                assert!(size_of::<$public>() == size_of::<$inner>());
                assert!(align_of::<$public>() == align_of::<$inner>());
            }
            // SAFETY: in this major version of wgpu, the public type is a struct whose only field has the inner type.
            // They have the same size, so that field starts where the struct does.
            unsafe { &*std::ptr::from_ref(public).cast::<$inner>() }.clone()
        }
    };
}

getter!(of_instance: wgpu::Instance => custom::DispatchInstance);

before_wgpu_31! {
    getter!(of_device: wgpu::Device => custom::DispatchDevice);
    getter!(of_queue: wgpu::Queue => custom::DispatchQueue);
}
