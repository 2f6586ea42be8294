//! GPU stages, as the trace shows them.
//!
//! With a `wgpu-*` feature the tests also need a Vulkan driver, and fail without one. They use
//! Mesa's lavapipe, or the adapter whose name contains `SOLCO_TEST_ADAPTER`.
#![cfg(all(feature = "record", unix))]

#[cfg(feature = "wgpu-31")]
mod example;
mod rows;
mod timeline;
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
#[macro_use]
mod versions;

#[cfg(feature = "wgpu-30")]
#[path = "wgpu"]
mod wgpu_30 {
    use {solco::wgpu30 as api, wgpu30 as wgpu};
    render_target!(wgpu);
    #[path = "mod.rs"]
    mod on;
}

#[cfg(feature = "wgpu-31")]
#[path = "wgpu"]
#[allow(clippy::duplicate_mod, reason = "each version of wgpu runs the same tests")]
mod wgpu_31 {
    use {solco::wgpu31 as api, wgpu31 as wgpu};
    render_target!(wgpu, texture_binding_view_dimension: None);
    #[path = "mod.rs"]
    mod on;
}
