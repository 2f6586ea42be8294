//! GPU render stages.

use std::sync::Arc;

use solco_format::field::{
    gpu_render_stage_event as stage, interned_data,
    interned_gpu_render_stage_specification as specification, interned_graphics_context as context,
};
use solco_format::wire::{Damage, Field, fields, number, pick, text};

use super::{Decoder, Details, Event, Label, Track, What};
use crate::Value;
use crate::budget::Budget;
use crate::omissions::Omission;
use crate::recent::Recent;
use crate::value::Argument;

/// What a sequence has interned for its stages. solco forgets them after 4,096, and uses new iids.
#[derive(Default)]
pub(super) struct GpuNames {
    /// Of stages and queues. solco has a stage's category as its description.
    labels: Recent<u64, Arc<Label>, { 1 << 14 }>,
    /// By the iid of a context.
    pids: Recent<u64, u32, { 1 << 14 }>,
    /// By the iid of a queue, and a pid.
    queues: Recent<(u64, u32), Arc<Track>, { 1 << 14 }>,
}

impl GpuNames {
    pub fn add(&mut self, entry: Field<'_>, budget: &Budget) -> Result<(), Damage> {
        if entry.number == interned_data::GRAPHICS_CONTEXTS {
            let [iid, pid] = pick(entry.body, [context::IID, context::PID])?.map(number);
            self.pids.insert(iid, pid as u32);
        } else {
            let numbers = [specification::IID, specification::NAME, specification::DESCRIPTION];
            let [iid, name, description] = pick(entry.body, numbers)?;
            self.labels.insert(number(iid), Label::new(text(name), text(description), budget)?);
        }
        Ok(())
    }

    fn queue(&mut self, iid: u64, pid: u32, budget: &Budget) -> Option<Arc<Track>> {
        if self.queues.get((iid, pid)).is_none() {
            let track = Track::named(&self.labels.get(iid)?.name, pid, budget).ok()?;
            self.queues.insert((iid, pid), track);
        }
        self.queues.get((iid, pid)).cloned()
    }
}

impl Decoder {
    pub(super) fn gpu_stage(&mut self, body: &[u8], time: u64) -> Result<Option<Event>, Damage> {
        let [id, duration, context, queue, stage] = pick(
            body,
            [
                stage::EVENT_ID,
                stage::DURATION,
                stage::CONTEXT,
                stage::HW_QUEUE_IID,
                stage::STAGE_IID,
            ],
        )?
        .map(number);
        let sequence = &mut *self.current.1;
        let names = sequence.interned.gpu.get_or_insert_default();
        let pid = names.pids.get(context).copied().unwrap_or(sequence.pid);
        let Some((track, label)) =
            names.queue(queue, pid, &self.budget).zip(names.labels.get(stage).cloned())
        else {
            self.omissions.count(Omission::UnknownQueue);
            return Ok(None);
        };
        let mut details = Box::<Details>::default();
        for extra in fields(body).flatten().filter(|field| field.number == stage::EXTRA_DATA) {
            let [key, value] =
                pick(extra.body, [stage::extra_data::NAME, stage::extra_data::VALUE])?;
            details.arguments.push(Argument::named(text(key), Value::Text(text(value))));
            self.budget.check(body.len() + size_of_val(&*details.arguments))?;
        }
        details.charge(body.len() + size_of_val(&*details.arguments), &self.budget)?;
        let (uuid, what) =
            (if sequence.is_solcos { id } else { 0 }, What::GpuStage { label, track, duration });
        Ok(Some(Event { time, uuid, pid: sequence.pid, what, details: Some(details) }))
    }
}
