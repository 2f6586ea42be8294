pub mod ftrace_event_bundle {
    pub const EVENT: u32 = 2;
    pub const COMPACT_SCHED: u32 = 4;
}
pub mod ftrace_event {
    pub const SCHED_SWITCH: u32 = 4;
}
pub mod gpu_render_stage_event {
    pub const EVENT_ID: u32 = 1;
    pub const DURATION: u32 = 2;
    pub const CONTEXT: u32 = 5;
    pub const EXTRA_DATA: u32 = 6;
    pub const GPU_ID: u32 = 11;
    pub const HW_QUEUE_IID: u32 = 13;
    pub const STAGE_IID: u32 = 14;
    pub mod extra_data {
        pub const NAME: u32 = 1;
        pub const VALUE: u32 = 2;
    }
}
pub mod interned_graphics_context {
    pub const IID: u32 = 1;
    pub const PID: u32 = 2;
    pub const API: u32 = 3;
    pub const OPEN_GL: u64 = 1;
    pub const VULKAN: u64 = 2;
    pub const OPEN_CL: u64 = 3;
    pub const CUDA: u64 = 4;
    pub const HIP: u64 = 5;
}
pub mod interned_gpu_render_stage_specification {
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const DESCRIPTION: u32 = 3;
    pub const CATEGORY: u32 = 4;
    pub const GRAPHICS: u64 = 1;
    pub const COMPUTE: u64 = 2;
}
pub mod gpu_info {
    pub const GPUS: u32 = 1;
    pub mod gpu {
        pub const NAME: u32 = 1;
    }
}
pub mod process_tree {
    pub const PROCESSES: u32 = 1;
    pub const THREADS: u32 = 2;
    pub mod process {
        pub const PID: u32 = 1;
        pub const CMDLINE: u32 = 3;
    }
    pub mod thread {
        pub const TID: u32 = 1;
        pub const NAME: u32 = 2;
        pub const TGID: u32 = 3;
    }
}
pub mod perf_sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK_IID: u32 = 4;
}
pub mod callstack {
    pub const IID: u32 = 1;
    pub const FRAME_IDS: u32 = 2;
}
pub mod frame {
    pub const IID: u32 = 1;
    pub const FUNCTION_NAME_ID: u32 = 2;
    pub const MAPPING_ID: u32 = 3;
    pub const REL_PC: u32 = 4;
}
pub mod mapping {
    pub const IID: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const PATH_STRING_IDS: u32 = 7;
}
pub mod module_symbols {
    pub const PATH: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const ADDRESS_SYMBOLS: u32 = 3;
}
pub mod address_symbols {
    pub const ADDRESS: u32 = 1;
    pub const LINES: u32 = 2;
}
pub mod line {
    pub const FUNCTION_NAME: u32 = 1;
    pub const SOURCE_FILE_NAME: u32 = 2;
    pub const LINE_NUMBER: u32 = 3;
}
pub mod generic_kernel_task_state_event {
    pub const CPU: u32 = 1;
    pub const TID: u32 = 3;
    pub const STATE: u32 = 4;
    pub const TASK_STATE_CREATED: u64 = 1;
    pub const TASK_STATE_RUNNABLE: u64 = 2;
    pub const TASK_STATE_RUNNING: u64 = 3;
    pub const TASK_STATE_INTERRUPTIBLE_SLEEP: u64 = 4;
    pub const TASK_STATE_UNINTERRUPTIBLE_SLEEP: u64 = 5;
    pub const TASK_STATE_STOPPED: u64 = 6;
    pub const TASK_STATE_DESTROYED: u64 = 8;
}
pub mod profile_packet {
    pub const PROCESS_DUMPS: u32 = 5;
    pub const INDEX: u32 = 7;
    pub mod heap_sample {
        pub const CALLSTACK_ID: u32 = 1;
        pub const SELF_ALLOCATED: u32 = 2;
        pub const SELF_FREED: u32 = 3;
        pub const ALLOC_COUNT: u32 = 5;
        pub const FREE_COUNT: u32 = 6;
    }
    pub mod process_heap_samples {
        pub const PID: u32 = 1;
        pub const SAMPLES: u32 = 2;
        pub const TIMESTAMP: u32 = 9;
        pub const HEAP_NAME: u32 = 11;
    }
}
pub mod track_event {
    pub const CATEGORY_IIDS: u32 = 3;
    pub const DEBUG_ANNOTATIONS: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const LOG_MESSAGE: u32 = 21;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const SOURCE_LOCATION_IID: u32 = 34;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub const FLOW_IDS: u32 = 47;
    pub const TERMINATING_FLOW_IDS: u32 = 48;
    pub const TIMESTAMP_DELTA_US: u32 = 1;
    pub const THREAD_TIME_DELTA_US: u32 = 2;
    pub const LEGACY_EVENT: u32 = 6;
    pub const THREAD_INSTRUCTION_COUNT_DELTA: u32 = 8;
    pub const EXTRA_COUNTER_VALUES: u32 = 12;
    pub const TIMESTAMP_ABSOLUTE_US: u32 = 16;
    pub const FLOW_IDS_OLD: u32 = 36;
    pub const TERMINATING_FLOW_IDS_OLD: u32 = 42;
    pub const EXTRA_DOUBLE_COUNTER_VALUES: u32 = 46;
    pub const TYPE_SLICE_BEGIN: u64 = 1;
    pub const TYPE_SLICE_END: u64 = 2;
    pub const TYPE_INSTANT: u64 = 3;
    pub const TYPE_COUNTER: u64 = 4;
    pub mod legacy_event {
        pub const NAME_IID: u32 = 1;
        pub const PHASE: u32 = 2;
        pub const DURATION_US: u32 = 3;
        pub const UNSCOPED_ID: u32 = 6;
        pub const ID_SCOPE: u32 = 7;
        pub const LOCAL_ID: u32 = 10;
        pub const GLOBAL_ID: u32 = 11;
        pub const INSTANT_EVENT_SCOPE: u32 = 14;
        pub const PID_OVERRIDE: u32 = 18;
        pub const TID_OVERRIDE: u32 = 19;
        pub const SCOPE_GLOBAL: u64 = 1;
        pub const SCOPE_PROCESS: u64 = 2;
    }
}
pub mod log_message {
    pub const SOURCE_LOCATION_IID: u32 = 1;
    pub const BODY_IID: u32 = 2;
    pub const PRIO: u32 = 3;
    pub const PRIO_VERBOSE: u64 = 2;
    pub const PRIO_DEBUG: u64 = 3;
    pub const PRIO_INFO: u64 = 4;
    pub const PRIO_WARN: u64 = 5;
    pub const PRIO_ERROR: u64 = 6;
}
pub mod log_message_body {
    pub const IID: u32 = 1;
    pub const BODY: u32 = 2;
}
pub mod track_event_defaults {
    pub const TRACK_UUID: u32 = 11;
}
pub mod debug_annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL_VALUE: u32 = 2;
    pub const UINT_VALUE: u32 = 3;
    pub const INT_VALUE: u32 = 4;
    pub const DOUBLE_VALUE: u32 = 5;
    pub const STRING_VALUE: u32 = 6;
    pub const POINTER_VALUE: u32 = 7;
    pub const LEGACY_JSON_VALUE: u32 = 9;
    pub const NAME: u32 = 10;
    pub const DICT_ENTRIES: u32 = 11;
    pub const ARRAY_VALUES: u32 = 12;
    pub const STRING_VALUE_IID: u32 = 17;
}
pub mod event_category {
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
}
pub mod event_name {
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
}
pub mod debug_annotation_name {
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
}
pub mod interned_string {
    pub const IID: u32 = 1;
    pub const STR: u32 = 2;
}
pub mod source_location {
    pub const IID: u32 = 1;
    pub const FILE_NAME: u32 = 2;
    pub const FUNCTION_NAME: u32 = 3;
    pub const LINE_NUMBER: u32 = 4;
}
pub mod track_descriptor {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const STATIC_NAME: u32 = 10;
    pub const CHILD_ORDERING: u32 = 11;
    pub const SIBLING_ORDER_RANK: u32 = 12;
    pub const DESCRIPTION: u32 = 14;
    pub const SIBLING_MERGE_BEHAVIOR: u32 = 15;
    pub const SIBLING_MERGE_KEY: u32 = 16;
    pub const SIBLING_MERGE_KEY_INT: u32 = 17;
    pub const EXPLICIT: u64 = 3;
    pub const SIBLING_MERGE_BEHAVIOR_NONE: u64 = 2;
    pub const SIBLING_MERGE_BEHAVIOR_BY_SIBLING_MERGE_KEY: u64 = 3;
}
pub mod process_descriptor {
    pub const PID: u32 = 1;
    pub const PROCESS_NAME: u32 = 6;
}
pub mod thread_descriptor {
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const REFERENCE_TIMESTAMP_US: u32 = 6;
}
pub mod counter_descriptor {
    pub const CATEGORIES: u32 = 2;
    pub const UNIT: u32 = 3;
    pub const UNIT_MULTIPLIER: u32 = 4;
    pub const IS_INCREMENTAL: u32 = 5;
    pub const UNIT_NAME: u32 = 6;
    pub const UNIT_TIME_NS: u64 = 1;
    pub const UNIT_COUNT: u64 = 2;
    pub const UNIT_SIZE_BYTES: u64 = 3;
}
pub mod trace {
    pub const PACKET: u32 = 1;
}
pub mod trace_packet {
    pub const PROCESS_TREE: u32 = 2;
    pub const CHROME_EVENTS: u32 = 5;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const TRUSTED_PACKET_SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACE_STATS: u32 = 35;
    pub const PROFILE_PACKET: u32 = 37;
    pub const COMPRESSED_PACKETS: u32 = 50;
    pub const GPU_RENDER_STAGE_EVENT: u32 = 53;
    pub const TIMESTAMP_CLOCK_ID: u32 = 58;
    pub const TRACE_PACKET_DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const MODULE_SYMBOLS: u32 = 61;
    pub const PERF_SAMPLE: u32 = 66;
    pub const TRACE_UUID: u32 = 89;
    pub const GENERIC_KERNEL_TASK_STATE_EVENT: u32 = 117;
    pub const TRACE_ATTRIBUTES: u32 = 126;
    pub const GPU_INFO: u32 = 128;
    pub const FTRACE_EVENTS: u32 = 1;
    pub const TRUSTED_UID: u32 = 3;
    pub const SYS_STATS: u32 = 7;
    pub const PROCESS_STATS: u32 = 9;
    pub const TRACE_CONFIG: u32 = 33;
    pub const FTRACE_STATS: u32 = 34;
    pub const SYNCHRONIZATION_MARKER: u32 = 36;
    pub const ANDROID_LOG: u32 = 39;
    pub const INCREMENTAL_STATE_CLEARED: u32 = 41;
    pub const PREVIOUS_PACKET_DROPPED: u32 = 42;
    pub const PROCESS_DESCRIPTOR: u32 = 43;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const SYSTEM_INFO: u32 = 45;
    pub const TRIGGER: u32 = 46;
    pub const PACKAGES_LIST: u32 = 47;
    pub const CHROME_METADATA: u32 = 51;
    pub const GPU_COUNTER_EVENT: u32 = 52;
    pub const STREAMING_PROFILE_PACKET: u32 = 54;
    pub const SERVICE_EVENT: u32 = 69;
    pub const EXTENSION_DESCRIPTOR: u32 = 72;
    pub const UI_STATE: u32 = 78;
    pub const TRUSTED_PID: u32 = 79;
    pub const FIRST_PACKET_ON_SEQUENCE: u32 = 87;
    pub const MACHINE_ID: u32 = 98;
    pub const TRACK_EVENT_RANGE_OF_INTEREST: u32 = 90;
    pub const CHROME_TRIGGER: u32 = 109;
    pub const TRACE_PROVENANCE: u32 = 124;
    pub const ZSTD_COMPRESSED_PACKETS: u32 = 133;
    pub const SEQ_INCREMENTAL_STATE_CLEARED: u64 = 1;
    pub const SEQ_NEEDS_INCREMENTAL_STATE: u64 = 2;
}
pub mod trace_attributes {
    pub const ATTRIBUTE: u32 = 1;
    pub mod attribute {
        pub const KEY: u32 = 1;
        pub const LONG_VALUE: u32 = 2;
        pub const STRING_VALUE: u32 = 3;
    }
}
pub mod trace_packet_defaults {
    pub const TRACK_EVENT_DEFAULTS: u32 = 11;
    pub const TIMESTAMP_CLOCK_ID: u32 = 58;
}
pub mod clock_snapshot {
    pub const CLOCKS: u32 = 1;
    pub const PRIMARY_TRACE_CLOCK: u32 = 2;
    pub mod clock {
        pub const CLOCK_ID: u32 = 1;
        pub const TIMESTAMP: u32 = 2;
        pub const IS_INCREMENTAL: u32 = 3;
        pub const UNIT_MULTIPLIER_NS: u32 = 4;
    }
}
pub mod interned_data {
    pub const EVENT_CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const DEBUG_ANNOTATION_NAMES: u32 = 3;
    pub const SOURCE_LOCATIONS: u32 = 4;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const BUILD_IDS: u32 = 16;
    pub const MAPPING_PATHS: u32 = 17;
    pub const MAPPINGS: u32 = 19;
    pub const LOG_MESSAGE_BODY: u32 = 20;
    pub const GRAPHICS_CONTEXTS: u32 = 23;
    pub const GPU_SPECIFICATIONS: u32 = 24;
    pub const DEBUG_ANNOTATION_STRING_VALUES: u32 = 29;
}
pub mod chrome_event_bundle {
    pub const METADATA: u32 = 2;
}
pub mod chrome_metadata {
    pub const NAME: u32 = 1;
    pub const STRING_VALUE: u32 = 2;
}
pub mod trace_stats {
    pub const BUFFER_STATS: u32 = 1;
    pub mod buffer_stats {
        pub const TRACE_WRITER_PACKET_LOSS: u32 = 19;
    }
}
pub mod trace_uuid {
    pub const MSB: u32 = 1;
    pub const LSB: u32 = 2;
}
