//! The causes for which GPU stages are missing from a trace.

/// One of them.
pub struct Cause {
    /// The counter that counts such stages. Stored traces have this very text.
    pub counter: &'static str,
    /// Whether a report or a reader warns of it.
    pub is_problem: bool,
    explanation: &'static str,
}

impl Cause {
    /// The count, the cause and the way out.
    pub fn sentence(&self, stages: u64) -> String {
        let plural = if stages == 1 { "" } else { "s" };
        format!("{stages} GPU stage{plural} {}", self.explanation)
    }
}

/// The device has no timestamp queries.
pub const NO_TIMESTAMPS: &Cause = &CAUSES[6];

/// In the order of `solco::MissingCause`.
pub const CAUSES: [Cause; 8] = [
    Cause {
        counter: "solco: GPU stages lost: pending at the end",
        is_problem: true,
        explanation: "lost, still pending when the session or the tracer ended: call `GpuTracer::flush` \
            or `GpuStage::finish` before that",
    },
    Cause {
        counter: "solco: GPU stages lost: no free slot",
        is_problem: true,
        explanation: "lost for want of a free slot: call `GpuTracer::submit_frame` or `collect` more often",
    },
    Cause {
        counter: "solco: GPU stages lost: device stopped",
        is_problem: true,
        explanation: "lost because the device was lost or refused a call, as `GpuTracer::status` tells: \
            make a new `GpuTracer`",
    },
    Cause {
        counter: "solco: GPU stages lost: bad timestamps",
        is_problem: true,
        explanation: "lost to timestamps that were not written or cannot be right: look for invalid \
            command buffers, empty passes on an Apple GPU, or a wrong period",
    },
    Cause {
        counter: "solco: GPU stages lost: never finished",
        is_problem: true,
        explanation: "lost, never finished: give each `GpuTimer` to a pass that has no other \
            `timestamp_writes`, and call `finish` on each `GpuStage`",
    },
    Cause {
        counter: "solco: GPU stages not submitted",
        is_problem: false,
        explanation: "not submitted, so no work is missing",
    },
    Cause {
        counter: "solco: GPU stages not timed: no timestamps",
        is_problem: true,
        explanation: "not timed. GPU timing is off: the device was created without \
            `Features::TIMESTAMP_QUERY`; request `adapter.features() & GpuTracer::FEATURES`",
    },
    Cause {
        counter: "solco: GPU stages not timed: no timestamps for scopes",
        is_problem: false,
        explanation: "not timed: GPU scopes need `Features::TIMESTAMP_QUERY_INSIDE_ENCODERS` or \
            `TIMESTAMP_QUERY_INSIDE_PASSES`, which Apple GPUs lack; whole passes need neither",
    },
];
