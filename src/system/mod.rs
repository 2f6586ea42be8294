//! Produces into Perfetto's `traced` daemon.
//!
//! ```text
//! traced --commands--> listener thread --messages--> drain: one encoder for each consumer
//!        <--commits--- transport <-- pages <-- chunks <--'
//! ```
//!
//! It is one output, which wants the union of its consumers' filters, and nothing while it has none.

mod address;
mod chunks;
mod connection;
mod consumer;
mod listener;
mod pages;
mod rules;
mod source_filter;
mod sources;
mod status;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use address::Address;
use connection::{Connection, Method, malformed};
use consumer::{Consumer, MAX_CONSUMERS};
pub(crate) use listener::Listener;
use listener::ListenerMessage;
use solco_format::proto::NotifyDataSourceStartedRequest;
use solco_format::proto::get_async_command_response::{Cmd, StartDataSource};
use source_filter::DataSourceFilter;
use sources::Sources;
pub(crate) use status::DaemonStatus;
use transport::DaemonTransport;

use crate::Error;
use crate::drain::live::as_one_dump;
use crate::drain::{DrainView, Interests, Needs, Sink};
use crate::encode::{Batch, Context, Encoder, Filter, Options, Process, Tally};
use crate::record::layout::Kind;
use crate::record::recorder::Recorder;

/// With no consumer, passes only look for new categories. Commands wake the drain at once.
const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// An answer that must wait for one more pass, which covers everything before its command.
enum Answer {
    Flushed {
        request: u64,
    },
    Stopped {
        instance: u64,
    },
    /// The daemon has gone. That pass counts what was still in the rings as lost.
    HangUp,
}

/// What ends with a connection.
struct DaemonLink {
    connection: Arc<Connection>,
    sources: Sources,
    transport: Option<DaemonTransport>,
    consumers: Vec<Consumer>,
    /// Of the consumers that have not been told to stop.
    wanted: Vec<DataSourceFilter>,
    answers: Vec<Answer>,
}

pub(crate) struct SystemSink {
    pub status: Arc<DaemonStatus>,
    pub listener: Arc<Listener>,
    source_locations: bool,
    process: Process,
    link: Option<DaemonLink>,
    /// Of the consumers that have finished.
    tally: Tally,
}

impl SystemSink {
    /// It connects once its `listener` is spawned. `limit` bounds what consumers can turn on.
    pub fn new(
        recorder: &Arc<Recorder>,
        interests: Arc<Interests>,
        limit: Option<Filter>,
        source_locations: bool,
        process: Process,
    ) -> Result<Self, Error> {
        let address = Address::from_env()?;
        let listener = Arc::new(Listener::new(address, process.name.clone(), Arc::clone(recorder)));
        Ok(Self {
            status: Arc::new(DaemonStatus::new(interests, limit, listener.no_answer_yet())),
            listener,
            source_locations,
            process,
            link: None,
            tally: Tally::default(),
        })
    }

    fn hear(&mut self, message: ListenerMessage, lost: u64, view: DrainView<'_>) {
        match (message, &mut self.link) {
            (ListenerMessage::Connected(connection, sources), _) => {
                self.disconnect();
                let (consumers, wanted, answers) = Default::default();
                self.link = Some(DaemonLink {
                    connection,
                    sources,
                    transport: None,
                    consumers,
                    wanted,
                    answers,
                });
            }
            (ListenerMessage::Disconnected(problem), link) => {
                link.iter_mut().for_each(|link| link.answers.push(Answer::HangUp));
                self.status.set_wanted(Vec::new());
                self.status.set_problem(Some(problem));
            }
            (ListenerMessage::CaughtUp, _) => self.status.set_problem(None),
            (ListenerMessage::Transport(_), Some(link)) if link.transport.is_some() => {
                link.connection.abandon(malformed("a second buffer"));
            }
            (ListenerMessage::Transport(transport), Some(link)) => link.transport = Some(transport),
            (ListenerMessage::Command(Cmd::StartDataSource(start)), _) => {
                self.add_consumer(start, lost, view)
            }
            (ListenerMessage::Command(Cmd::StopDataSource(stop)), Some(link)) => {
                link.wanted.retain(|it| it.instance != stop.instance_id());
                link.answers.push(Answer::Stopped { instance: stop.instance_id() });
                self.status.set_wanted(link.wanted.clone());
            }
            (ListenerMessage::Command(Cmd::Flush(flush)), Some(link)) => {
                link.answers.push(Answer::Flushed { request: flush.request_id() });
            }
            (ListenerMessage::Command(Cmd::ClearIncrementalState(clear)), Some(link)) => {
                let is_meant = |it: &&mut Consumer| clear.data_source_ids.contains(&it.instance);
                link.consumers.iter_mut().filter(is_meant).for_each(Consumer::reopen);
            }
            (ListenerMessage::Command(_) | ListenerMessage::Transport(_), _) => {}
        }
    }

    fn add_consumer(&mut self, start: StartDataSource, lost: u64, view: DrainView<'_>) {
        let Some(link) = &mut self.link else { return };
        let Some(transport) = &mut link.transport else {
            return link.connection.abandon(malformed("a start before its buffer"));
        };
        if link.consumers.len() == MAX_CONSUMERS {
            return;
        }
        let (instance, config) = (start.new_instance_id(), start.config.unwrap_or_default());
        let buffer = config.target_buffer();
        let source_filter = DataSourceFilter::new(instance, config);
        // The daemon numbers the sequences, and its buffer may be a ring.
        let options = Options {
            first_sequence_id: None,
            may_lose_packets: true,
            source_locations: self.source_locations,
            continues_format_1: false,
            has_thread_states: source_filter.names_thread_states,
            filter: Some(Arc::clone(&source_filter.events)),
        };
        let mut encoder = Encoder::new(options, self.process.starting_now());
        // No open slices: the viewer drops packets that are much older than the daemon's last.
        let live = view.live.lock();
        let threads = live.on_threads().filter(|it| it.is(Kind::ThreadStart));
        threads.for_each(|start| _ = encoder.encode(start.batch(), view.context));
        let heap = as_one_dump(live.stored(), view.context.clock.latest().nanos);
        heap.iter().for_each(|dump| _ = encoder.encode(dump.batch(), view.context));
        drop(live);
        let mut consumer = Consumer::new(instance, buffer, encoder, lost);
        consumer.introduce(view.context, transport);
        link.consumers.push(consumer);
        link.wanted.push(source_filter);
        link.share_stages();
        self.status.set_wanted(link.wanted.clone());
        link.notify(Method::NotifyDataSourceStarted, instance);
    }

    fn answer(&mut self) {
        let Some(link) = &mut self.link else { return };
        for answer in std::mem::take(&mut link.answers) {
            match answer {
                Answer::Flushed { request } => {
                    link.transport.iter_mut().for_each(|transport| transport.answer_flush(request));
                }
                Answer::Stopped { instance } => {
                    link.retire(|it| it.instance == instance, &mut self.tally);
                    link.notify(Method::NotifyDataSourceStopped, instance);
                }
                Answer::HangUp => return self.disconnect(),
            }
        }
    }

    fn is_hanging_up(&self) -> bool {
        self.link.as_ref().is_some_and(|link| matches!(link.answers.last(), Some(Answer::HangUp)))
    }

    fn disconnect(&mut self) {
        if let Some(mut link) = self.link.take() {
            link.connection.close();
            link.retire(|_| true, &mut self.tally);
            self.status.set_wanted(Vec::new());
        }
    }
}

impl DaemonLink {
    fn share_stages(&mut self) {
        for consumer in &mut self.consumers {
            if let Some(source_filter) =
                self.wanted.iter().find(|it| it.instance == consumer.instance)
            {
                consumer.keep_bare_stages(source_filter.stages_beside(&self.wanted));
            }
        }
    }

    fn notify(&self, method: Method, instance: u64) {
        let request = NotifyDataSourceStartedRequest { data_source_id: Some(instance) };
        self.connection.tell(method, &request);
    }

    /// Finishes the consumers that `is_done` picks.
    fn retire(&mut self, is_done: impl FnMut(&mut Consumer) -> bool, tally: &mut Tally) {
        let Some(transport) = &mut self.transport else { return };
        for consumer in self.consumers.extract_if(.., is_done) {
            tally.bytes += consumer.bytes;
            consumer.finish(transport, tally);
        }
    }
}

impl Sink for SystemSink {
    fn start(&mut self, _: DrainView<'_>) {}

    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) {
        if let Some(DaemonLink { transport: Some(transport), consumers, .. }) = &mut self.link {
            consumers.iter_mut().for_each(|consumer| consumer.take(batch, context, transport));
        }
    }

    fn end_pass(&mut self, lost: u64, view: DrainView<'_>) {
        if let Some(DaemonLink { transport: Some(transport), consumers, .. }) = &mut self.link {
            consumers
                .iter_mut()
                .for_each(|consumer| consumer.end_pass(lost, view.context, transport));
        }
        self.answer();
        // Only what has come so far, or a daemon that never pauses would keep the drain here.
        for _ in 0..self.listener.message_count() {
            if self.is_hanging_up() {
                break;
            }
            let Some(message) = self.listener.next_message() else { break };
            self.hear(message, lost, view);
        }
        if let Some(link) = &mut self.link {
            link.sources.update(&link.connection);
        }
    }

    fn needs(&self) -> Needs {
        let usual = Needs::default();
        let pause = match &self.link {
            Some(link) if !link.answers.is_empty() => Duration::ZERO,
            Some(link) if !link.consumers.is_empty() => usual.pause,
            _ => IDLE_PAUSE,
        };
        Needs { pause, ..usual }
    }

    /// A daemon that goes away is no error: the session outlives it.
    fn flush(&mut self) -> Result<(), Error> {
        if let Some(DaemonLink { transport: Some(transport), .. }) = &mut self.link {
            transport.confirm();
        }
        Ok(())
    }

    fn close(&mut self, _: Vec<String>, _: DrainView<'_>) -> Result<(), Error> {
        self.flush()?;
        self.disconnect();
        Ok(())
    }

    fn tally(&self) -> Tally {
        self.tally.clone()
    }
}

impl Drop for SystemSink {
    fn drop(&mut self) {
        self.listener.stop();
    }
}
