//! The queries of a run of slots, and a timer's right to one of those slots.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::device::Device;
use super::wgpu;

/// The names of a pass's pipeline statistics, in the order in which wgpu resolves them.
pub(super) const STATISTICS: [&str; 5] = [
    "vertex_shader_invocations",
    "clipper_invocations",
    "clipper_primitives_out",
    "fragment_shader_invocations",
    "compute_shader_invocations",
];

/// What became of a timer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Unused,
    Render,
    Compute,
    RenderWithStatistics,
    ComputeWithStatistics,
    Scope,
    /// A scope that the device cannot time.
    Unsupported,
}

impl Use {
    const BITS: u32 = 3;
    const ALL: [Self; 7] = [
        Self::Unused,
        Self::Render,
        Self::Compute,
        Self::RenderWithStatistics,
        Self::ComputeWithStatistics,
        Self::Scope,
        Self::Unsupported,
    ];

    /// The places in [`STATISTICS`] of those that it has.
    pub fn statistics(self) -> Range<usize> {
        match self {
            Self::RenderWithStatistics => 0..4,
            Self::ComputeWithStatistics => 4..5,
            _ => 0..0,
        }
    }
}

pub(super) struct QuerySet {
    pub timestamps: wgpu::QuerySet,
    /// The distance from one timestamp's query to the next one's.
    pub spacing: u32,
    /// One query for each slot, if the device has them.
    pub statistics: Option<wgpu::QuerySet>,
    /// For each slot, its lease's serial number and its [`Use`].
    uses: Box<[AtomicU32]>,
}

impl QuerySet {
    pub fn new(device: &Device, spacing: u32) -> Option<Self> {
        use wgpu::PipelineStatisticsTypes as Count;
        let slots = device.rules.slots_per_set.min(wgpu::QUERY_SET_MAX_QUERIES / (2 * spacing));
        let create = |label, ty, count| {
            device.raw.create_query_set(&wgpu::QuerySetDescriptor { label: Some(label), ty, count })
        };
        let counts = wgpu::QueryType::PipelineStatistics(
            Count::VERTEX_SHADER_INVOCATIONS
                | Count::CLIPPER_INVOCATIONS
                | Count::CLIPPER_PRIMITIVES_OUT
                | Count::FRAGMENT_SHADER_INVOCATIONS
                | Count::COMPUTE_SHADER_INVOCATIONS,
        );
        let has_statistics =
            spacing == 1 && device.features.contains(wgpu::Features::PIPELINE_STATISTICS_QUERY);
        device.guarded(|| Self {
            timestamps: create(
                "solco: timestamps",
                wgpu::QueryType::Timestamp,
                2 * spacing * slots,
            ),
            spacing,
            statistics: has_statistics.then(|| create("solco: statistics", counts, slots)),
            uses: (0..slots).map(|_| AtomicU32::new(0)).collect(),
        })
    }

    pub fn slots(&self) -> u32 {
        self.uses.len() as u32
    }

    /// `number` differs from that of the slot's recent leases.
    pub fn lease(self: &Arc<Self>, index: u32, number: u32) -> Option<SlotLease> {
        // Never 0, which stands for no lease.
        let serial = number % (u32::MAX >> Use::BITS) + 1;
        self.uses.get(index as usize)?.store(serial << Use::BITS, Relaxed);
        Some(SlotLease { set: Arc::clone(self), index, serial })
    }

    pub fn end_lease(&self, index: u32) -> Use {
        let state = self.uses.get(index as usize).map_or(0, |state| state.swap(0, Relaxed));
        Use::ALL.get(state as usize % (1 << Use::BITS)).copied().unwrap_or(Use::Unused)
    }
}

/// A timer's right to a slot. It lapses when the timer's encoder completes or is dropped.
pub(super) struct SlotLease {
    set: Arc<QuerySet>,
    index: u32,
    serial: u32,
}

/// The two queries of a slot.
pub(super) struct Queries<'a> {
    pub set: &'a wgpu::QuerySet,
    pub start: u32,
    pub end: u32,
}

impl SlotLease {
    /// `None` once the lease has lapsed.
    pub fn attach(&self, how: Use) -> Option<Queries<'_>> {
        let mark = |state: u32| {
            (state >> Use::BITS == self.serial).then_some(self.serial << Use::BITS | how as u32)
        };
        self.set.uses.get(self.index as usize)?.fetch_update(Relaxed, Relaxed, mark).ok()?;
        let start = 2 * self.index * self.set.spacing;
        Some(Queries { set: &self.set.timestamps, start, end: start + self.set.spacing })
    }

    /// The slot's query for pipeline statistics, if it has one.
    pub fn attach_statistics(&self, how: Use) -> Option<(&wgpu::QuerySet, u32)> {
        let statistics = self.set.statistics.as_ref()?;
        self.attach(how).map(|_| (statistics, self.index))
    }

    pub fn spacing(&self) -> u32 {
        self.set.spacing
    }
}

impl<'a> Queries<'a> {
    pub fn for_render_pass(self) -> wgpu::RenderPassTimestampWrites<'a> {
        wgpu::RenderPassTimestampWrites {
            query_set: self.set,
            beginning_of_pass_write_index: Some(self.start),
            end_of_pass_write_index: Some(self.end),
        }
    }

    pub fn for_compute_pass(self) -> wgpu::ComputePassTimestampWrites<'a> {
        wgpu::ComputePassTimestampWrites {
            query_set: self.set,
            beginning_of_pass_write_index: Some(self.start),
            end_of_pass_write_index: Some(self.end),
        }
    }
}
