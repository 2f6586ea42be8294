//! Stands in for the sampler where it is not compiled in.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use solco_format::sampling::SamplerRequest;

use crate::drain::OutputId;
use crate::record::recorder::Recorder;
use crate::report::Problems;
use crate::{Error, HeapUse, Sampling};

#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "only the sampler reads the ids")]
pub(crate) enum Target {
    ThisProcess,
    ChildrenOf(u32, &'static Path),
    Process(u32),
}

pub(crate) fn check_available() -> Result<(), Error> {
    Err(Error::setting(match cfg!(can_sample) {
        true => {
            "stacks and thread states need solco's `stacks` feature, which this program was built \
                 without: turn the feature on, or run the program under `solco record --stacks`"
        }
        false => "stacks and thread states can be sampled only on Linux, on x86-64 or 64-bit Arm",
    }))
}

pub(crate) fn native_stacks(_: u32) -> Option<Vec<solco_format::stuck::StuckThread>> {
    None
}

pub(crate) fn expect_clients() {}

pub(crate) fn preload_into(_: &mut Command, _: &Path, _: &Path, _: u32) -> Result<(), String> {
    Ok(())
}

pub(crate) struct Sampler;

impl Sampler {
    pub fn new(_: &Arc<Recorder>, _: Target, _: u32) -> Self {
        Self
    }

    pub fn set(&self, _: OutputId, _: SamplerRequest) -> Result<(), Error> {
        Ok(())
    }

    pub fn end_sleeps_if_idle(&self) {}

    pub fn summary(&self) -> Option<Sampling> {
        None
    }

    pub fn heap_use(&self) -> Option<HeapUse> {
        None
    }

    pub fn finish(&self, _: &Problems) {}
}
