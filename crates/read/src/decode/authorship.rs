//! Tells solco's sequences from other producers'. Only in solco's do its ways of marking things hold, and only
//! they keep to the tracks of one process.

use solco_format::field::trace_packet::{CLOCK_SNAPSHOT, TIMESTAMP, TRACE_PACKET_DEFAULTS};
use solco_format::field::{chrome_event_bundle, chrome_metadata, trace_packet_defaults};
use solco_format::vocabulary::OWN_PREFIX;
use solco_format::wire::{Damage, body, fields, number, pick};

use super::clocks::OWN_IDS;
use crate::event::FOREIGN;

/// solco's metadata can come late in a trace. Until the end, a sequence that looks like solco's is taken for it.
#[derive(Default)]
pub(super) struct Authorship {
    has_metadata: bool,
    has_assumed: bool,
    /// Whether an earlier reading has found no metadata.
    is_all_foreign: bool,
}

impl Authorship {
    pub fn start_again(self) -> Self {
        Self { is_all_foreign: !self.has_metadata, ..Self::default() }
    }

    pub fn has_guessed(&self) -> bool {
        self.has_assumed && !self.has_metadata
    }

    /// Takes in a ChromeEventBundle, and returns whether it has anything but metadata.
    pub fn add_bundle(&mut self, bundle: &[u8]) -> Result<bool, Damage> {
        let mut has_events = false;
        for field in fields(bundle) {
            match field? {
                entry if entry.number == chrome_event_bundle::METADATA => {
                    let [name] = pick(entry.body, [chrome_metadata::NAME])?;
                    self.has_metadata |= body(name).starts_with(OWN_PREFIX.as_bytes());
                }
                _ => has_events = true,
            }
        }
        Ok(has_events)
    }

    fn may_be_solcos(&mut self) -> bool {
        self.has_assumed = true;
        !self.is_all_foreign
    }

    /// Whether `packet`, which clears its sequence's state, is solco's. Perfetto's own SDK gives that one a time.
    pub fn is_solcos_opening(&mut self, packet: &[u8]) -> Result<bool, Damage> {
        let [time, clocks, defaults] =
            pick(packet, [TIMESTAMP, CLOCK_SNAPSHOT, TRACE_PACKET_DEFAULTS])?;
        let [clock] = pick(body(defaults), [trace_packet_defaults::TIMESTAMP_CLOCK_ID])?;
        let looks_so =
            time.is_none() && clocks.is_some() && number(clock) == u64::from(OWN_IDS.start);
        Ok(looks_so && self.may_be_solcos())
    }

    /// A sample is sorted with the slices of its process, whoever took it.
    pub fn pid_of_sample(&mut self, pid: u32) -> u32 {
        if self.may_be_solcos() { pid } else { FOREIGN }
    }
}
