//! One request, by its W3C trace id.

use anyhow::{Result, anyhow, ensure};
use solco_read::{
    Choice, CounterSample, Cutter, Item, OwnNumber, Part, Selection, Slice, SliceDetails, TraceIds,
};

use crate::input::Input;
use crate::names::name_of;
use crate::output::Output;
use crate::terminal::say;

/// Jaeger leaves out the zeros in front.
pub fn parse_trace_id(text: &str) -> Result<u128> {
    let digits = text.trim().split('-').nth(1).unwrap_or(text.trim()).trim_start_matches("0x");
    let id =
        u128::from_str_radix(digits, 16).ok().filter(|id| *id != 0 && !digits.starts_with('+'));
    id.ok_or(anyhow!(
        "write up to 32 hexadecimal digits that are not all 0, or a whole `traceparent`"
    ))
}

pub struct Request {
    id: u128,
    ids: TraceIds,
}

impl Request {
    /// It takes a reading of its own. `title` is what to call the input.
    pub fn find(input: &Input<'_>, id: u128, title: &str) -> Result<Self> {
        let mut ids = TraceIds::default();
        input.read()?.reader.visit(&mut ids);
        ensure!(
            !ids.slices_of(id).is_empty(),
            "no slice in {title} has the trace id {id:032x}: the request may be older than a flight recorder reaches"
        );
        if ids.ancestry.is_partial {
            say(
                "warning: the trace has over two million spawns, so the tasks of later ones may be left out",
            );
        }
        Ok(Self { id, ids })
    }

    /// That of the slice with which it came in.
    pub fn outermost_name(&self) -> String {
        let slices = self.ids.slices_of(self.id);
        let served = slices.iter().filter(|it| it.own_number(OwnNumber::Caller) == Some(0));
        served.chain(&slices).next().map(|it| name_of(it).into_owned()).unwrap_or_default()
    }

    /// Writes a trace of only this request, and returns how many slices that has.
    pub fn cut(&self, input: &Input<'_>, output: &mut Output<'_>) -> Result<u64> {
        let (mut start, mut end) = (u64::MAX, 0);
        for item in input.read()?.reader {
            if let Item::Slice(slice) = item
                && self.has_slice(&slice)
            {
                start = start.min(slice.start());
                end = end.max(slice.start().saturating_add(slice.nanos_so_far().unwrap_or(0)));
            }
        }
        let mut reading = input.read()?;
        let choice = Choice::of(
            &mut reading.reader,
            Selection::between(start..end.saturating_add(1)),
            Some(self),
        );
        let gap =
            format!("this is a cut of a larger trace, with only the request {:032x}", self.id);
        let gaps = [gap].into_iter().chain(reading.finish("").damage().map(Into::into)).collect();
        Cutter::new(input.bytes()?, input.title())
            .copy(&choice, gaps, |piece| output.write(piece))?;
        Ok(choice.kept)
    }
}

impl Part for Request {
    fn has_slice(&self, slice: &Slice) -> bool {
        self.ids.of(slice) == Some(self.id)
    }

    fn has_value(&self, _: &CounterSample) -> bool {
        true
    }
}
