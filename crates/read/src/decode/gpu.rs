//! GPU render stages.

use prost::encoding::bytes;
use solco_format::field::{
    debug_annotation, gpu_render_stage_event as stage, interned_data,
    interned_gpu_render_stage_specification as specification, interned_graphics_context as context,
    track_event,
};
use solco_format::wire::{Damage, Field, body, fields, number, pick, text};

use super::Decoder;
use crate::budget::{Budget, Charge};
use crate::event::{Block, DetailsWriter, Event, Kind, Syntax};
use crate::omissions::Omission;
use crate::recent::Recent;

/// The name of a stage or a queue. solco has a stage's category as its description.
struct Specification {
    name: String,
    description: String,
    _charge: Option<Box<Charge>>,
}

/// What a sequence has interned for its stages. solco forgets them after 4,096, and uses new iids.
#[derive(Default)]
pub(super) struct GpuNames {
    specifications: Recent<u64, Specification, { 1 << 14 }>,
    /// By the iid of a context.
    pids: Recent<u64, u32, { 1 << 14 }>,
    /// Their arguments are all the program's.
    syntax: Syntax,
}

impl GpuNames {
    pub fn add(&mut self, entry: Field<'_>, budget: &Budget) -> Result<(), Damage> {
        if entry.number == interned_data::GRAPHICS_CONTEXTS {
            let [iid, pid] = pick(entry.body, [context::IID, context::PID])?.map(number);
            self.pids.insert(iid, pid as u32);
        } else {
            let numbers = [specification::IID, specification::NAME, specification::DESCRIPTION];
            let [iid, name, description] = pick(entry.body, numbers)?;
            let _charge = budget.charge(entry.body.len())?;
            let found = Specification { name: text(name), description: text(description), _charge };
            self.specifications.insert(number(iid), found);
        }
        Ok(())
    }
}

/// A stage's arguments, as a TrackEvent would have them.
fn annotations(stage: &[u8]) -> Result<Vec<u8>, Damage> {
    let mut all = Vec::new();
    for extra in fields(stage).flatten().filter(|field| field.number == stage::EXTRA_DATA) {
        let [key, value] = pick(extra.body, [stage::extra_data::NAME, stage::extra_data::VALUE])?;
        let mut annotation = Vec::new();
        bytes::encode(debug_annotation::NAME, &body(key).to_vec(), &mut annotation);
        bytes::encode(debug_annotation::STRING_VALUE, &body(value).to_vec(), &mut annotation);
        bytes::encode(track_event::DEBUG_ANNOTATIONS, &annotation, &mut all);
    }
    Ok(all)
}

impl Decoder {
    pub(super) fn gpu_stage(
        &mut self,
        body: &[u8],
        time: u64,
        block: &mut Block,
    ) -> Result<Option<Event>, Damage> {
        let numbers = [
            stage::EVENT_ID,
            stage::DURATION,
            stage::CONTEXT,
            stage::HW_QUEUE_IID,
            stage::STAGE_IID,
        ];
        let [id, duration, context, queue, stage] = pick(body, numbers)?.map(number);
        let sequence = &mut *self.current.1;
        let names = sequence.interned.gpu.get_or_insert_default();
        let pid = names.pids.get(context).copied().unwrap_or(sequence.pid);
        let queue = names.specifications.get(queue);
        let track =
            queue.map(|it| self.machine.tracks.named(&it.name, pid, &self.budget)).transpose()?;
        let Some((track, stage)) = track.zip(names.specifications.get(stage)) else {
            self.omissions.count(Omission::UnknownQueue);
            return Ok(None);
        };
        let (name, category, syntax) =
            (stage.name.clone(), stage.description.clone(), names.syntax.clone());
        let uuid = if sequence.is_solcos { id } else { 0 };
        let site = self.site_named([&name, &category], &track, syntax, block)?;
        let details = DetailsWriter::new(&mut block.bytes, 0).finish(&annotations(body)?);
        Ok(Some(Event { value: duration, site, details, ..self.event(Kind::GpuStage, time, uuid) }))
    }
}
