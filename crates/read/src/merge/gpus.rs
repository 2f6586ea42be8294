//! Keeps the GPUs of a merge apart. Each process numbers its own from 0, and the viewer knows them by number.

use std::collections::HashMap;

use prost::Message;
use prost::encoding::{bytes, message, uint64};
use solco_format::field::gpu_render_stage_event::GPU_ID;
use solco_format::field::trace_packet::{GPU_INFO, GPU_RENDER_STAGE_EVENT};
use solco_format::proto::GpuInfo;
use solco_format::proto::gpu_info::Gpu;
use solco_format::wire::Field;

use super::for_each_field;

/// As in one process, all beyond the last share its id.
const LAST_ID: usize = 255;

#[derive(Default)]
pub struct Gpus {
    /// By their ids in the merged trace.
    names: Vec<String>,
    /// Those ids, by the input's.
    ids: HashMap<u64, u64>,
}

impl Gpus {
    pub fn start_input(&mut self) {
        self.ids.clear();
    }

    pub fn copy_info(&mut self, field: &Field<'_>, out: &mut Vec<u8>) {
        let mut gpus = GpuInfo::decode(field.body).unwrap_or_default().gpus;
        let last = gpus.pop().and_then(|gpu| gpu.name);
        let Some(name) = last.filter(|_| gpus.iter().all(|gpu| gpu.name.is_none())) else {
            return out.extend_from_slice(field.whole);
        };
        let id = self.names.iter().position(|known| *known == name).unwrap_or(self.names.len());
        if id == self.names.len() && id < LAST_ID {
            self.names.push(name.clone());
        }
        self.ids.insert(gpus.len() as u64, id as u64);
        gpus.resize(id, Gpu::default());
        gpus.push(Gpu { name: Some(name) });
        message::encode(GPU_INFO, &GpuInfo { gpus }, out);
    }

    pub fn copy_stage(&self, stage: &Field<'_>, out: &mut Vec<u8>) {
        let mut body = Vec::with_capacity(stage.body.len() + 1);
        for_each_field(stage.body, |field| {
            match (field.number == GPU_ID).then(|| self.ids.get(&field.value)).flatten() {
                Some(id) => uint64::encode(GPU_ID, id, &mut body),
                None => body.extend_from_slice(field.whole),
            }
        });
        bytes::encode(GPU_RENDER_STAGE_EVENT, &body, out);
    }
}
