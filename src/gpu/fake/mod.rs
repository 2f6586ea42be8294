//! The tracer on a GPU that follows the rules of drivers that the tests have no access to.
//!
//! The tracer's source is compiled once more, against `api` in place of wgpu.

mod api;
mod machine;
mod tests;

#[path = "../wgpu"]
#[allow(clippy::duplicate_mod, dead_code, unused_imports, missing_docs)]
mod tracer {
    use super::api as wgpu;
    // As in wgpu 30, which the quick checks do not build.
    type Submission = usize;
    const SUBMIT_CAN_FAIL_CONFIGURE: bool = true;
    const ENCODER_HASH_IS_UNIQUE: bool = true;
    /// The fake has no traced instance.
    mod traced {
        pub fn tracer_of(_: &super::wgpu::Device) -> Option<super::GpuTracer> {
            None
        }

        pub fn number_of(_: &super::wgpu::CommandEncoder) -> Option<u64> {
            None
        }
    }
    #[path = "mod.rs"]
    mod source;
    pub use source::*;
}
