//! Finds the clock of each input of a merge, and moves its times.

use prost::Message;
use prost::encoding::{bytes, message, uint64};
use solco_format::description::Description;
use solco_format::field::profile_packet::{PROCESS_DUMPS, process_heap_samples};
use solco_format::field::trace::PACKET;
use solco_format::field::trace_packet::*;
use solco_format::proto::{BuiltinClock, ClockSnapshot, TraceAttributes};
use solco_format::vocabulary::{BOOT_ID, UNKNOWN_BOOT};
use solco_format::wire::{body, number, pick};

use super::for_each_field;

const BOOTTIME: u32 = BuiltinClock::Boottime as u32;
const REALTIME: u32 = BuiltinClock::Realtime as u32;
/// Without an id, boots that the wall clocks put this close together are taken for one.
const SAME_BOOT_NANOS: u128 = 5_000_000_000;

/// What an input says about its clock.
#[derive(Clone, Debug, Default)]
pub struct InputClock {
    /// Earlier releases and other producers have none.
    pub(super) boot_id: Option<String>,
    /// When its boot clock was at 0, in nanoseconds since 1970.
    pub(super) epoch: Option<i128>,
    pub(super) earliest: Option<u64>,
    /// `traced` adds packets whose times solco cannot move.
    pub is_from_daemon: bool,
}

impl InputClock {
    /// Takes in one of the input's packets.
    #[inline]
    pub fn add(&mut self, packet: &[u8]) {
        for_each_field(packet, |field| match field.number {
            TRACE_CONFIG => self.is_from_daemon = true,
            TRACE_ATTRIBUTES if self.boot_id.is_none() => {
                let all = TraceAttributes::decode(field.body).unwrap_or_default().attribute;
                self.boot_id =
                    all.into_iter().find(|it| it.key() == BOOT_ID).and_then(|it| it.string_value);
            }
            CLOCK_SNAPSHOT => {
                let clocks = ClockSnapshot::decode(field.body).unwrap_or_default().clocks;
                let [boot, wall] = [BOOTTIME, REALTIME].map(|id| {
                    clocks.iter().find(|it| it.clock_id() == id).map(|it| it.timestamp())
                });
                self.earliest = self.earliest.into_iter().chain(boot).min();
                self.epoch = self
                    .epoch
                    .or(wall.zip(boot).map(|(wall, boot)| i128::from(wall) - i128::from(boot)));
            }
            _ => {}
        });
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let is_near = self
            .epoch
            .zip(other.epoch)
            .is_some_and(|(one, other)| one.abs_diff(other) < SAME_BOOT_NANOS);
        match (self.boot_id.as_deref(), other.boot_id.as_deref()) {
            (Some(UNKNOWN_BOOT), Some(UNKNOWN_BOOT)) => is_near,
            (Some(one), Some(other)) => one == other,
            _ => true,
        }
    }
}

/// `packet`, with `shift` added to its times on the boot clock. It loses its wall clock unless it `keeps_wall_clock`.
pub(super) fn shifted(packet: &[u8], shift: i64, keeps_wall_clock: bool, out: &mut Vec<u8>) {
    let moved = |time: u64| time.saturating_add_signed(shift);
    let is_on_boot_clock =
        number(pick(packet, [TIMESTAMP_CLOCK_ID]).unwrap_or_default()[0]) == u64::from(BOOTTIME);
    for_each_field(packet, |field| match field.number {
        TIMESTAMP if is_on_boot_clock => uint64::encode(TIMESTAMP, &moved(field.value), out),
        CLOCK_SNAPSHOT => {
            let mut snapshot = ClockSnapshot::decode(field.body).unwrap_or_default();
            snapshot.clocks.retain(|it| keeps_wall_clock || it.clock_id() != REALTIME);
            for clock in snapshot.clocks.iter_mut().filter(|it| it.clock_id() != REALTIME) {
                clock.timestamp = clock.timestamp.map(moved);
            }
            message::encode(CLOCK_SNAPSHOT, &snapshot, out);
        }
        PROFILE_PACKET => {
            let mut profile = Vec::new();
            for_each_field(field.body, |dump| {
                let mut copy = Vec::new();
                for_each_field(dump.body, |it| match it.number {
                    process_heap_samples::TIMESTAMP => {
                        uint64::encode(it.number, &moved(it.value), &mut copy)
                    }
                    _ => copy.extend_from_slice(it.whole),
                });
                match dump.number {
                    PROCESS_DUMPS => bytes::encode(PROCESS_DUMPS, &copy, &mut profile),
                    _ => profile.extend_from_slice(dump.whole),
                }
            });
            bytes::encode(PROFILE_PACKET, &profile, out);
        }
        TRACE_ATTRIBUTES if Description::parse(field.body).is_some() => {
            let mut description = Description::parse(field.body).unwrap_or_default();
            description.start.iter_mut().for_each(|start| start.nanos = moved(start.nanos));
            description.end_nanos = description.end_nanos.map(moved);
            out.extend_from_slice(body(
                pick(&description.to_trace(), [PACKET]).unwrap_or_default()[0],
            ));
        }
        _ => out.extend_from_slice(field.whole),
    });
}
