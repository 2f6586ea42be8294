//! Turns events that are in the order of time into items: pairs begins with ends, and finds parents.

mod foreign;
mod links;
mod parents;
mod pool;
mod stacks;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use foreign::KnownEnds;
use links::Links;
use parents::Ids;
use pool::{Placement, Pool};
use solco_format::vocabulary::{GPU_TIMING_IS_OFF, counter, key};
use solco_format::wire::Damage;
use stacks::{Open, Stacks};

use crate::event::{
    Block, Details, Event, FOREIGN, KeptDetails, Kind, OwnNumber, Rank, Sampled, Site,
};
use crate::omissions::{Omission, Omissions};
use crate::recordings::Recordings;
use crate::slice::{UNFINISHED, add};
use crate::{CounterSample, Slice, SliceKind, StackSample, StateChange, Visitor};

const MAX_OPEN: usize = 2_000_000;

#[derive(Default)]
pub(crate) struct Timeline {
    pub omissions: Omissions,
    pub recordings: Recordings,
    stacks: Stacks,
    pool: Pool,
    links: Links,
    known_ends: KnownEnds,
    /// Bars of `tracing` spans that wait for their first slice, which tells what they began in.
    waiting: Vec<(Event, KeptDetails)>,
    /// The uuid and time of an end without a begin. The first mark of a frame is one.
    stray_end: Option<(u64, u64)>,
    /// By pid: the time of its last event. That of the latest process is kept out of the map.
    last_times: HashMap<u32, u64>,
    last_time: (u32, u64),
    open: usize,
}

impl Timeline {
    #[inline(always)]
    pub fn add(
        &mut self,
        block: &Block,
        event: &Event,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        if !self.waiting.is_empty() || self.stray_end.is_some() || event.pid != self.last_time.0 {
            self.prepare_for(event, out)?;
        }
        self.last_time.1 = self.last_time.1.max(event.time);
        match (event.kind, block.site(event)) {
            (Kind::Counter | Kind::Sampled, _) => self.add_sample(block, event, out),
            (_, site) if event.pid == FOREIGN => {
                self.add_foreign(event, site, block.details(event), out)?
            }
            (Kind::End, None) => self.end(event.uuid, event.time, event.number, out),
            (_, Some(site)) => self.add_with_site(event, site, block.details(event), out)?,
            (_, None) => {}
        }
        Ok(())
    }

    /// Deals with what earlier events have left to the next.
    #[inline(never)]
    fn prepare_for(&mut self, event: &Event, out: &mut dyn Visitor) -> Result<(), Damage> {
        if self.waiting.first().is_some_and(|(bar, _)| bar.time != event.time) {
            self.stop_waiting(out)?;
        }
        if let Some(stray) =
            self.stray_end.take().filter(|(uuid, time)| *uuid == event.uuid || *time != event.time)
            && stray != (event.uuid, event.time)
        {
            self.omissions.count(Omission::EndWithoutBegin);
        }
        if event.pid != self.last_time.0 {
            self.last_times.insert(self.last_time.0, self.last_time.1);
            self.last_time = (event.pid, self.last_times.get(&event.pid).copied().unwrap_or(0));
        }
        Ok(())
    }

    #[inline(never)]
    fn add_sample(&mut self, block: &Block, event: &Event, out: &mut dyn Visitor) {
        let Event { time, uuid, number, .. } = *event;
        if event.pid == FOREIGN {
            self.end_known(time, out);
        }
        match (event.kind, block.sampled.get(event.site as usize), block.site(event)) {
            (Kind::Counter, _, Some(site)) => {
                let (value, site) = (f64::from_bits(event.value), Arc::clone(site));
                let sample = CounterSample { time, value, site, uuid, number };
                if sample.name().starts_with(counter::OWN_PREFIX) {
                    self.recordings.note_count(&sample);
                }
                out.counter(&sample);
            }
            (Kind::Sampled, Some(Sampled::Heap(changes)), _) => out.heap(time, changes),
            (Kind::Sampled, Some(&Sampled::State(ref thread, state)), _) => {
                out.state(&StateChange { time, state, thread: Arc::clone(thread), number });
            }
            (Kind::Sampled, Some(Sampled::Stack(thread, stack)), _) => {
                let slice = self
                    .stacks
                    .of_thread(thread.pid, thread.tid)
                    .and_then(|it| it.innermost(time))
                    .cloned();
                let (thread, stack) = (Arc::clone(thread), stack.clone());
                self.recordings.samples += 1;
                out.stack(&StackSample { time, thread, stack, slice, number });
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn add_with_site(
        &mut self,
        event: &Event,
        site: &Arc<Site>,
        details: Details<'_>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        match event.kind {
            Kind::End => self.end_with_details(event, site, details, out),
            Kind::Begin if site.is_on_thread && !details.has_marks() => {
                self.begin_plain_scope(event, site, details, out)
            }
            Kind::Begin if event.rank == Rank::TracingBar => {
                KeptDetails::new(site, details).map(|kept| self.waiting.push((*event, kept)))
            }
            Kind::Begin | Kind::Complete => self.begin(event, site, details, None, out),
            _ => self.add_whole(event, site, details, out),
        }
    }

    fn stop_waiting(&mut self, out: &mut dyn Visitor) -> Result<(), Damage> {
        let mut bars = std::mem::take(&mut self.waiting).into_iter();
        bars.try_for_each(|(bar, kept)| self.begin(&bar, &kept.site, kept.details(), None, out))
    }

    #[inline(always)]
    fn begin_plain_scope(
        &mut self,
        event: &Event,
        site: &Arc<Site>,
        details: Details<'_>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        let stack = self.stacks.get_or_add(event.uuid, site.track.thread.as_ref());
        let (depth, parent) = (stack.open.len() as u32, stack.innermost(event.time).cloned());
        let placement = Placement { kind: SliceKind::Scope, depth, parent, origin: None };
        let slice = self.make(event, site, details, placement)?;
        out.begin(&slice);
        self.push(slice, 0)
    }

    #[inline(always)]
    fn make(
        &mut self,
        event: &Event,
        site: &Arc<Site>,
        details: Details<'_>,
        mut placement: Placement,
    ) -> Result<Slice, Damage> {
        self.limit_level(&mut placement);
        self.pool.slice(event, site, details, placement)
    }

    /// `bar` is the id that it has among the bars, or 0.
    #[inline(always)]
    fn push(&mut self, slice: Slice, bar: u64) -> Result<(), Damage> {
        let stack = self.stacks.get_or_add(slice.0.uuid, slice.thread());
        if slice.start() < stack.latest {
            self.omissions.count(Omission::OutOfOrder);
        }
        stack.latest = stack.latest.max(slice.start());
        // Unlike `push`, this is inlined, which spares a stalled copy.
        stack.open.extend([Open { slice, bar, end: None }]);
        self.open += 1;
        if self.open > MAX_OPEN {
            Err(Damage("it has over 2,000,000 slices open at once"))
        } else {
            Ok(())
        }
    }

    /// `first_slice` is the uuid of the thread that a bar was first entered on, and any delegation.
    #[inline(never)]
    fn begin(
        &mut self,
        event: &Event,
        site: &Arc<Site>,
        details: Details<'_>,
        first_slice: Option<(u64, Option<&Slice>)>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        let (ids, pid) = (Ids::of(details), site.track.pid);
        let (writer, origin) =
            first_slice.unwrap_or((if event.kind == Kind::Begin { event.value } else { 0 }, None));
        let origin = origin.cloned().or_else(|| self.links.delegation(details));
        let placement = if site.is_on_thread {
            if !self.waiting.is_empty() {
                self.begin_its_bar(event, ids.span, origin.as_ref(), out)?;
            }
            self.place_on_thread(event, pid, ids, origin)
        } else {
            self.place_span(event, site, ids, writer, origin)
        };
        let bar = if placement.kind == SliceKind::Task { ids.own() } else { 0 };
        let slice = self.make(event, site, details, placement)?;
        if bar != 0 {
            self.links.bars.insert((pid, bar), slice.clone());
        }
        out.begin(&slice);
        self.follow(details, &slice, out);
        self.push(slice, bar)
    }

    /// `event` begins a slice of the `tracing` span with this id.
    #[inline(never)]
    fn begin_its_bar(
        &mut self,
        event: &Event,
        span: u64,
        origin: Option<&Slice>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        let is_its_bar = |(bar, kept): &(Event, KeptDetails)| {
            bar.pid == event.pid && kept.details().number(OwnNumber::SpanId) == Some(span)
        };
        while let Some(index) = self.waiting.iter().position(is_its_bar) {
            let (bar, kept) = self.waiting.remove(index);
            self.begin(&bar, &kept.site, kept.details(), Some((event.uuid, origin)), out)?;
        }
        Ok(())
    }

    /// For an instant or a GPU stage.
    #[inline(never)]
    fn add_whole(
        &mut self,
        event: &Event,
        site: &Arc<Site>,
        details: Details<'_>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        let placement = self.place_whole(event, site, details);
        let slice = self.make(event, site, details, placement)?;
        if event.kind == Kind::GpuStage {
            slice.0.finish(event.value);
        } else if slice.name() == GPU_TIMING_IS_OFF {
            self.recordings.why_gpu_is_untimed =
                slice.argument(key::REASON).map(ToString::to_string);
        }
        out.slice(&slice);
        self.follow(details, &slice, out);
        self.pool.recycle(slice);
        Ok(())
    }

    #[inline(always)]
    fn follow(&mut self, details: Details<'_>, slice: &Slice, out: &mut dyn Visitor) {
        for (id, ends) in details.flows() {
            if let Some(earlier) = self.links.follow(id, ends, slice, &mut self.omissions) {
                out.flow(id, &earlier, slice);
                self.pool.recycle(earlier);
            }
        }
    }

    #[inline(never)]
    fn end_with_details(
        &mut self,
        event: &Event,
        site: &Arc<Site>,
        details: Details<'_>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        if let Some((slice, duration)) = self.pop(event.uuid, event.time) {
            self.add_late(&slice, site, details, out)?;
            self.give_ended(slice, duration, event.number, out);
        }
        Ok(())
    }

    /// `number` is that of the end's packet, or 0.
    #[inline(always)]
    fn end(&mut self, uuid: u64, time: u64, number: u64, out: &mut dyn Visitor) {
        if let Some((slice, duration)) = self.pop(uuid, time) {
            self.give_ended(slice, duration, number, out);
        }
    }

    /// Takes the innermost slice off its stack, and books its duration to those around it.
    #[inline(always)]
    fn pop(&mut self, uuid: u64, time: u64) -> Option<(Slice, u64)> {
        let Some((Open { slice, bar, .. }, stack)) =
            self.stacks.get_mut(uuid).and_then(|it| Some((it.open.pop()?, it)))
        else {
            if self.stray_end.replace((uuid, time)).is_some() {
                self.omissions.count(Omission::EndWithoutBegin);
            }
            return None;
        };
        if time < stack.latest {
            self.omissions.count(Omission::OutOfOrder);
        }
        let duration = time.saturating_sub(slice.start());
        (stack.latest, self.open) = (stack.latest.max(time), self.open - 1);
        match stack.open.last() {
            Some(around) => add(&around.slice.0.in_children, duration),
            None if !stack.is_threads => self.stacks.remove(uuid),
            None => {}
        }
        if bar != 0 {
            self.links.end_bar(bar, &slice);
        } else if let task = slice.or_its_task()
            && *task != slice
        {
            add(&task.0.polls, 1);
            add(&task.0.busy, duration);
        }
        Some((slice, duration))
    }

    #[inline(always)]
    fn give_ended(&mut self, slice: Slice, duration: u64, number: u64, out: &mut dyn Visitor) {
        if number != 0 {
            slice.0.end_number.store(number, Relaxed);
        }
        slice.0.finish(duration);
        out.slice(&slice);
        self.pool.recycle(slice);
    }

    /// Gives `slice` what its end has.
    #[inline]
    fn add_late(
        &mut self,
        slice: &Slice,
        site: &Arc<Site>,
        details: Details<'_>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        if !details.is_empty() {
            self.follow(details, slice, out);
            _ = slice.0.late.set(self.pool.late(site, details)?);
        }
        Ok(())
    }

    /// The slices that are open, in no order.
    pub fn open_slices(&self) -> impl Iterator<Item = &Slice> {
        self.stacks.iter().flat_map(|stack| &stack.open).map(|it| &it.slice)
    }

    /// Gives the slices that never end, the latest first.
    pub fn finish(&mut self, out: &mut dyn Visitor) {
        // At a limit, the bars that wait are left out with all that follows.
        let _ = self.stop_waiting(out);
        self.end_known(u64::MAX, out);
        let ends = self.recordings.ends();
        self.recordings.note_open_issues(self.links.open_issues());
        if self.stray_end.take().is_some() {
            self.omissions.count(Omission::EndWithoutBegin);
        }
        self.last_times.insert(self.last_time.0, self.last_time.1);
        for stack in self.stacks.iter() {
            let mut around = None::<&Slice>;
            for Open { slice, .. } in &stack.open {
                let of_process = self.last_times.get(&slice.pid());
                let last_event = of_process.or(self.last_times.get(&FOREIGN)).copied().unwrap_or(0);
                let own =
                    ends.get(&slice.pid()).and_then(|ends| ends.range(slice.start()..).next());
                let (end, is_over) = match own {
                    Some((end, true)) => (*end, true),
                    // A buffer notes the time only now and then.
                    Some((end, false)) => (last_event.max(*end), false),
                    None => (last_event, false),
                };
                // What follows the last frame of a session is no frame.
                let is_frame_of_nothing =
                    slice.kind() == SliceKind::Frame && (is_over || ends.is_empty());
                let so_far = end.saturating_sub(slice.start());
                slice
                    .0
                    .so_far
                    .store(if is_frame_of_nothing { UNFINISHED } else { so_far }, Relaxed);
                around.replace(slice).inspect(|around| add(&around.0.in_children, so_far));
            }
        }
        let mut open: Vec<_> = self.open_slices().cloned().collect();
        open.sort_unstable_by_key(|slice| std::cmp::Reverse(slice.id()));
        open.iter().for_each(|slice| out.slice(slice));
        (self.stacks, self.links) = Default::default();
    }
}
