//! Counts the spans that are really in a file.

use prost::Message;

#[derive(Message)]
struct Trace {
    #[prost(message, repeated, tag = "1")]
    packets: Vec<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = "11")]
    event: Option<Event>,
}

#[derive(Message)]
struct Event {
    #[prost(uint32, tag = "9")]
    kind: u32,
}

pub fn perfetto_begins(file: &[u8]) -> u64 {
    let events = Trace::decode(file).unwrap().packets.into_iter().filter_map(|packet| packet.event);
    events.filter(|event| event.kind == 1).count() as u64
}

pub fn occurrences(file: &[u8], text: &[u8]) -> u64 {
    file.windows(text.len()).filter(|window| *window == text).count() as u64
}
