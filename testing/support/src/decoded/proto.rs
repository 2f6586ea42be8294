//! The parts of Perfetto's schema that the decoder reads. They share nothing with solco's.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Packet {
    #[prost(message, optional, tag = "5")]
    pub chrome_events: Option<MetadataBundle>,
    #[prost(message, optional, tag = "6")]
    pub clock_snapshot: Option<ClockSnapshot>,
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, optional, tag = "10")]
    pub sequence_id: Option<u32>,
    #[prost(bytes, optional, tag = "11")]
    pub track_event: Option<Vec<u8>>,
    #[prost(message, optional, tag = "12")]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, optional, tag = "13")]
    pub sequence_flags: Option<u32>,
    #[prost(message, optional, tag = "35")]
    pub trace_stats: Option<TraceStats>,
    #[prost(uint32, optional, tag = "42")]
    pub previous_packet_dropped: Option<u32>,
    #[prost(bytes, optional, tag = "50")]
    pub compressed_packets: Option<Vec<u8>>,
    #[prost(message, optional, tag = "53")]
    pub render_stage: Option<RenderStage>,
    #[prost(uint32, optional, tag = "58")]
    pub clock_id: Option<u32>,
    #[prost(message, optional, tag = "59")]
    pub defaults: Option<Defaults>,
    #[prost(message, optional, tag = "60")]
    pub track_descriptor: Option<TrackDescriptor>,
    #[prost(bytes, optional, tag = "72")]
    pub extension_descriptor: Option<Vec<u8>>,
    #[prost(message, optional, tag = "128")]
    pub gpu_info: Option<GpuInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuInfo {
    #[prost(message, repeated, tag = "1")]
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Gpu {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetadataBundle {
    #[prost(message, repeated, tag = "2")]
    pub entries: Vec<Metadata>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub clocks: Vec<Clock>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Clock {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(uint64, tag = "2")]
    pub timestamp: u64,
    #[prost(bool, tag = "3")]
    pub is_incremental: bool,
    #[prost(uint64, optional, tag = "4")]
    pub unit_nanos: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Defaults {
    #[prost(message, optional, tag = "11")]
    pub track_event: Option<EventDefaults>,
    #[prost(uint32, optional, tag = "58")]
    pub clock_id: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct EventDefaults {
    #[prost(uint64, optional, tag = "11")]
    pub track_uuid: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub categories: Vec<InternedText>,
    #[prost(message, repeated, tag = "2")]
    pub event_names: Vec<InternedText>,
    #[prost(message, repeated, tag = "3")]
    pub argument_names: Vec<InternedText>,
    #[prost(message, repeated, tag = "4")]
    pub source_locations: Vec<SourceLocation>,
    #[prost(message, repeated, tag = "23")]
    pub graphics_contexts: Vec<GraphicsContext>,
    #[prost(message, repeated, tag = "24")]
    pub gpu_specifications: Vec<GpuSpecification>,
    #[prost(message, repeated, tag = "29")]
    pub string_values: Vec<InternedText>,
}

#[derive(Clone, PartialEq, Message)]
pub struct InternedText {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SourceLocation {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(string, tag = "2")]
    pub file: String,
    #[prost(string, tag = "3")]
    pub function: String,
    #[prost(uint32, tag = "4")]
    pub line: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct GraphicsContext {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(uint32, tag = "2")]
    pub pid: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuSpecification {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub description: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct TraceStats {
    #[prost(message, repeated, tag = "1")]
    pub buffers: Vec<BufferStats>,
    #[prost(uint64, tag = "8")]
    pub chunks_discarded: u64,
    #[prost(uint64, tag = "10")]
    pub invalid_packets: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BufferStats {
    #[prost(uint64, tag = "3")]
    pub chunks_overwritten: u64,
    #[prost(uint64, tag = "9")]
    pub abi_violations: u64,
    #[prost(uint64, tag = "18")]
    pub chunks_discarded: u64,
    #[prost(uint64, tag = "19")]
    pub writer_packet_loss: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct RenderStage {
    #[prost(uint64, optional, tag = "1")]
    pub event_id: Option<u64>,
    #[prost(uint64, tag = "2")]
    pub duration: u64,
    #[prost(uint64, tag = "5")]
    pub context: u64,
    #[prost(message, repeated, tag = "6")]
    pub extra_data: Vec<Metadata>,
    #[prost(uint32, tag = "11")]
    pub gpu_id: u32,
    #[prost(uint64, tag = "13")]
    pub queue_iid: u64,
    #[prost(uint64, tag = "14")]
    pub stage_iid: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct TrackEvent {
    #[prost(uint64, repeated, tag = "3")]
    pub category_iids: Vec<u64>,
    #[prost(message, repeated, tag = "4")]
    pub arguments: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    pub kind: u32,
    #[prost(uint64, optional, tag = "10")]
    pub name_iid: Option<u64>,
    #[prost(uint64, optional, tag = "11")]
    pub track_uuid: Option<u64>,
    #[prost(string, repeated, tag = "22")]
    pub categories: Vec<String>,
    #[prost(string, optional, tag = "23")]
    pub name: Option<String>,
    #[prost(int64, optional, tag = "30")]
    pub counter_value: Option<i64>,
    #[prost(uint64, optional, tag = "34")]
    pub source_location_iid: Option<u64>,
    #[prost(double, optional, tag = "44")]
    pub double_counter_value: Option<f64>,
    #[prost(fixed64, repeated, tag = "47")]
    pub flow_ids: Vec<u64>,
    #[prost(fixed64, repeated, tag = "48")]
    pub terminating_flow_ids: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Annotation {
    #[prost(uint64, optional, tag = "1")]
    pub name_iid: Option<u64>,
    #[prost(bool, optional, tag = "2")]
    pub bool_value: Option<bool>,
    #[prost(uint64, optional, tag = "3")]
    pub uint_value: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    pub int_value: Option<i64>,
    #[prost(double, optional, tag = "5")]
    pub double_value: Option<f64>,
    #[prost(string, optional, tag = "6")]
    pub string_value: Option<String>,
    #[prost(string, optional, tag = "10")]
    pub name: Option<String>,
    #[prost(message, repeated, tag = "12")]
    pub items: Vec<Annotation>,
    #[prost(uint64, optional, tag = "17")]
    pub string_iid: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
    #[prost(uint32, tag = "11")]
    pub child_ordering: u32,
    #[prost(int32, optional, tag = "12")]
    pub rank: Option<i32>,
    #[prost(uint32, tag = "15")]
    pub merge_behavior: u32,
    #[prost(string, optional, tag = "16")]
    pub merge_key: Option<String>,
    #[prost(uint64, optional, tag = "17")]
    pub merge_key_number: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, optional, tag = "6")]
    pub name: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(int64, tag = "2")]
    pub tid: i64,
    #[prost(string, optional, tag = "5")]
    pub name: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CounterDescriptor {
    #[prost(uint32, tag = "3")]
    pub unit: u32,
    #[prost(int64, optional, tag = "4")]
    pub unit_multiplier: Option<i64>,
    #[prost(string, optional, tag = "6")]
    pub unit_name: Option<String>,
}
