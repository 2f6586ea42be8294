//! What a session does for the clients of its socket.

use std::io::Write;
use std::sync::Arc;

use solco_format::sampling::SamplerRequest;
use solco_format::stuck::Stuck;

use super::{Control, Owner};
use crate::attach::{Attachable, Description, Detach};
use crate::drain::stuck::Evidence;
use crate::drain::{Inspection, PATIENCE, Request, notes};
use crate::encode::Catalog;
use crate::session::{Output, environment};
use crate::{Error, clock, sample};

impl Attachable for Control {
    fn is_running(&self) -> bool {
        self.is_running()
    }

    fn describe(&self) -> Description {
        Description {
            name: self.process.name.clone(),
            command_line: self.command_line.clone(),
            is_recording: self.is_recording(),
            partial: notes::about_earlier_slices().into_iter().collect(),
            can_sample: sample::check_available().is_ok(),
        }
    }

    fn stuck(&self) -> Result<Stuck, Error> {
        let Inspection { records, not_kept, losses } =
            self.drain.ask(PATIENCE, Request::Inspect)?;
        let mut catalog = Catalog::default();
        catalog.refresh(&self.recorder.table);
        let evidence = Evidence {
            records: &records,
            catalog: &catalog,
            process: &self.process,
            losses,
            not_kept,
            remedy: "",
            now: clock::boot_nanos(),
        };
        let mut stuck = evidence.stuck();
        if !self.is_recording() {
            let why = "the process records nothing while nobody is attached, so it cannot know what is \
                       open: give it a flight recorder too, with SOLCO_BUFFER or `.in_memory`";
            stuck.partial = vec![why.to_owned()];
            stuck.partial.extend(stuck.locks.as_ref().and_then(|picture| picture.gap("")));
        }
        Ok(stuck)
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.snapshot_bytes()
    }

    fn record_to(
        self: Arc<Self>,
        writer: Box<dyn Write + Send>,
        categories: &str,
        request: SamplerRequest,
    ) -> Result<Detach, Error> {
        let output = Output::writer(writer).categories(environment::expand_all(categories));
        let attached = self.add_output(output, Owner::Client(request))?;
        Ok(Box::new(move || attached.finish()))
    }

    fn note_problem(&self, problem: &Error) {
        self.main.problems.note(problem);
    }
}
