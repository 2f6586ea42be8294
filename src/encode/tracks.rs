//! Track uuids and descriptors.

use solco_format::field::{trace, trace_packet, track_descriptor};
use solco_format::hash::{hash, mix};
use solco_format::proto::track_descriptor::{ChildTracksOrdering, SiblingMergeBehavior};
use solco_format::proto::{CounterDescriptor, TrackDescriptor};

use super::RingEncoder;
use super::catalog::SiteInfo;
use super::wire::Packets;
use crate::record::layout::{Group, Tag};
use crate::record::reader::{Field, Record};

/// Keeps tracks of different sorts apart when they have the same name.
#[derive(Clone, Copy)]
enum Sort {
    Named = 1,
    Counter = 2,
    Frames = 3,
}

/// Spells `key` in letters: siblings with the same merge key are drawn as one track.
fn merge_key(key: u64) -> [u8; 12] {
    std::array::from_fn(|digit| b'A' + (key >> (5 * digit) & 31) as u8)
}

/// The last level of a record's track path.
#[derive(Clone, Copy)]
pub(super) struct NamedTrack<'r> {
    pub uuid: u64,
    parent: u64,
    level: Field<'r>,
}

impl RingEncoder<'_> {
    /// Gives the uuid of a track, and describes it unless the sequence has.
    fn track(
        &mut self,
        parent: u64,
        salt: u64,
        name: &[u8],
        descriptor: impl FnOnce(u64) -> TrackDescriptor,
    ) -> u64 {
        let uuid = hash(parent.wrapping_add(salt.rotate_right(8)), name);
        if self.sequence.tracks.insert(uuid) {
            let descriptor =
                TrackDescriptor { uuid: Some(uuid), parent_uuid: Some(parent), ..descriptor(uuid) };
            self.sequence.describe(self.out, descriptor);
        }
        uuid
    }

    /// The `Track` that `record` is on, described along with its ancestors.
    #[inline]
    pub(super) fn named_track<'r>(&mut self, record: &Record<'r>) -> Option<NamedTrack<'r>> {
        let mut track: Option<NamedTrack<'r>> = None;
        for level in record.fields.filter(|field| field.tag == Tag::Track) {
            let parent = track.map_or(self.process.uuid, |track| track.uuid);
            // The viewer refuses two descriptions of one uuid, so the order is part of it.
            let salt = Sort::Named as u64 | u64::from(level.label.extra()) << 16;
            let uuid = self.track(parent, salt, level.bytes(), |uuid| TrackDescriptor {
                name: Some(level.text().into_owned()),
                child_ordering: Some(ChildTracksOrdering::Explicit.into()),
                sibling_order_rank: Some(level.label.extra() as i32),
                sibling_merge_behavior: Some(SiblingMergeBehavior::BySiblingMergeKey.into()),
                sibling_merge_key: String::from_utf8(merge_key(uuid).into()).ok(),
                ..Default::default()
            });
            track = Some(NamedTrack { uuid, parent, level });
        }
        track
    }

    /// The track that a span is drawn on: `track`, or else its `group`'s.
    pub(super) fn span_track(
        &mut self,
        track: Option<NamedTrack<'_>>,
        group: Group,
        site: &SiteInfo,
    ) -> u32 {
        let leader = self.context.catalog.site(group.callsite()).unwrap_or(site);
        let (parent, is_lane) = (self.process.uuid, group.lane() != Group::SHARED_LANE);
        let key = match track {
            Some(track) => track.uuid,
            None if is_lane => group.0.into(),
            None => leader.title_hash,
        };
        let describe = |out: &mut Packets| {
            out.uint(track_descriptor::PARENT_UUID, track.map_or(parent, |track| track.parent));
            let name = track.map_or(leader.title().into(), |track| track.level.text());
            out.bytes(track_descriptor::NAME, name.as_bytes());
            track.inspect(|it| {
                out.uint(track_descriptor::SIBLING_ORDER_RANK, it.level.label.extra() as i32 as u64)
            });
            if track.is_some() || self.options.continues_format_1 {
                out.bytes(track_descriptor::SIBLING_MERGE_KEY, merge_key(key));
            } else if is_lane {
                out.uint(track_descriptor::SIBLING_MERGE_KEY_INT, key);
            } else {
                // Spans of one name share a track, as they do in the viewer by default.
                return;
            }
            out.uint(
                track_descriptor::SIBLING_MERGE_BEHAVIOR,
                SiblingMergeBehavior::BySiblingMergeKey as u64,
            );
        };
        self.spans.find_or_add(mix(key, 0), || self.out.render(describe, |bytes| bytes.into()))
    }

    /// Describes `uuid` as one more part of a track that `span_track` gave.
    pub(super) fn describe_span(&mut self, uuid: u64, track: u32) {
        self.out.message(trace::PACKET, |out| {
            self.sequence.sign(out);
            out.message(trace_packet::TRACK_DESCRIPTOR, |out| {
                out.uint(track_descriptor::UUID, uuid);
                out.raw(self.spans.description(track));
            });
        });
    }

    pub(super) fn counter_track_of(&mut self, site: &SiteInfo, record: &Record<'_>) -> u64 {
        let parent = self.named_track(record).map(|track| track.uuid);
        let category =
            Some(site.category.text.as_str()).filter(|_| !self.options.continues_format_1);
        self.counter_track(parent, category, &site.name_of(record), record.field(Tag::Unit))
    }

    /// A counter with another category or another unit is another counter.
    pub(super) fn counter_track(
        &mut self,
        parent: Option<u64>,
        category: Option<&str>,
        name: &str,
        unit: Option<Field<'_>>,
    ) -> u64 {
        let unit_hash = unit.map_or(0, |unit| hash(unit.label.extra().into(), unit.bytes()));
        let sort_hash = category.map_or(unit_hash, |it| hash(unit_hash, it.as_bytes()));
        let salt = Sort::Counter as u64 | sort_hash << 8;
        self.track(parent.unwrap_or(self.process.uuid), salt, name.as_bytes(), |_| {
            TrackDescriptor {
                name: Some(name.to_owned()),
                description: category.map(|category| format!("Category: {category}")),
                counter: Some(CounterDescriptor {
                    categories: category.map(str::to_owned).into_iter().collect(),
                    unit: unit.map(|unit| unit.label.extra() as i32).filter(|unit| *unit != 0),
                    unit_name: unit
                        .map(|unit| unit.text().into_owned())
                        .filter(|name| !name.is_empty()),
                    ..CounterDescriptor::default()
                }),
                ..Default::default()
            }
        })
    }

    /// Each session has its own, or a merged trace would end one's last frame in the next.
    pub(super) fn frame_track(&mut self, name: &str) -> u64 {
        let salt = Sort::Frames as u64 | self.process.start_nanos << 8;
        self.track(self.process.uuid, salt, name.as_bytes(), |_| TrackDescriptor {
            name: Some(name.to_owned()),
            sibling_merge_behavior: Some(SiblingMergeBehavior::None.into()),
            ..Default::default()
        })
    }
}
