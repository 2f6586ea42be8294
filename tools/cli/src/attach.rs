//! `solco ps`, and the forms of `record` and `stuck` that attach to a running process.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use solco::__private::attach::{self, Connection, Frame, Outcome, Stop};
use solco_format::sampling::SamplerRequest;
use solco_format::stuck::Stuck;
use solco_read::Merger;

use crate::output::Output;
use crate::terminal::{printable, say};
use crate::{folders, interrupts, merge, sampling};

/// How long a process may send nothing after it was told to stop.
const PATIENCE: Duration = Duration::from_secs(8);

pub fn ps() -> Result<()> {
    let (listed, mut out) = (attach::list()?, io::stdout().lock());
    if listed.is_empty() {
        say("no process of this user listens: start one with SOLCO_LISTEN=1, or `.listen(true)`");
        return Ok(());
    }
    writeln!(out, "{:>8}  {:<9}  COMMAND", "PID", "STATE")?;
    for (pid, description) in listed {
        let (state, text) = match description {
            Ok(it) => {
                let state = if it.is_recording { "recording" } else { "idle" };
                (state, if it.command_line.is_empty() { it.name } else { it.command_line })
            }
            Err(error) => ("unknown", format!("({error})")),
        };
        writeln!(out, "{pid:>8}  {state:<9}  {}", printable(&text))?;
    }
    Ok(())
}

pub fn snapshot(pid: u32) -> Result<Vec<u8>> {
    Ok(attach::snapshot(pid)?)
}

pub fn stuck(pid: u32) -> Result<Stuck> {
    let stuck = attach::stuck(pid)?;
    if !stuck.has_native_stacks
        && cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))
    {
        say("note: for native stacks, build the program with solco's `stacks` feature");
    }
    Ok(stuck)
}

fn ending_signals() -> io::Result<mpsc::Receiver<()>> {
    let (tell, told) = mpsc::channel();
    interrupts::catch(move || _ = tell.send(()))?;
    Ok(told)
}

/// Stops the recording after `duration` or at a signal. It gives up on the rest at a second signal,
/// or once `frames` stands still.
fn stop_in_time(stop: Stop, duration: Option<Duration>, frames: Arc<AtomicU64>) -> io::Result<()> {
    let told = ending_signals()?;
    std::thread::spawn(move || {
        let _ = told.recv_timeout(duration.unwrap_or(Duration::MAX));
        stop.stop();
        let mut seen = frames.load(Relaxed);
        while told.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)
            && std::mem::replace(&mut seen, frames.load(Relaxed)) != seen
        {}
        stop.give_up();
    });
    Ok(())
}

pub fn record(
    pid: u32,
    duration: Option<Duration>,
    categories: &str,
    sampling: &sampling::Options,
    path: &Path,
) -> Result<()> {
    let (output, sampler_request) = (Output::create(path)?, sampling.sampler_request());
    let folder = folders::private_in(&std::env::temp_dir())?;
    if sampler_request.of_threads().is_any()
        && solco_os::process_exists(pid)
        && let Err(why) = attach::describe(pid)
    {
        return record_stranger(pid, duration, sampling, folder.path(), &why.to_string(), output);
    }
    let Some(samples) = sample_from_outside(pid, sampling, folder.path())? else {
        let (connection, stop) = Connection::record(pid, categories, sampler_request)?;
        return receive(connection, stop, pid, duration, sampler_request, output, path);
    };
    let events = folder.path().join("events");
    let awaits = sampler_request.awaits && attach::describe(pid)?.can_sample;
    let inside = SamplerRequest { heap: sampler_request.heap, awaits, ..SamplerRequest::default() };
    let (connection, stop) = Connection::record(pid, categories, inside)?;
    receive(connection, stop, pid, duration, sampler_request, Output::create(&events)?, path)?;
    merge::merge(Merger::default(), &[events, samples.finish()?.trace], Vec::new(), output)
}

/// Samples a process that does not answer, for the reason `why`. It need not have solco in it.
fn record_stranger(
    pid: u32,
    duration: Option<Duration>,
    sampling: &sampling::Options,
    folder: &Path,
    why: &str,
    output: Output<'_>,
) -> Result<()> {
    let told = ending_signals()?;
    let samples = sampling.start_for_process(pid, folder)?;
    if samples.sampler.sampling().is_none() {
        let problems = samples.sampler.finish()?.problems.join("; ");
        bail!(
            "cannot sample process {pid} from outside: {problems}. It cannot sample itself either: {why}"
        );
    }
    say(format_args!(
        "sampling process {pid} {}; there will be no slices, since it does not listen",
        how_long(duration)
    ));
    if sampling.heap {
        say(sampling::NO_HEAP_PROFILE);
    }
    let start = Instant::now();
    let left = || duration.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
    let is_alive = || solco_os::process_exists(pid);
    while !left().is_zero()
        && is_alive()
        && told.recv_timeout(left().min(Duration::from_millis(50))).is_err()
    {}
    let path = output.path();
    merge::merge(Merger::default(), &[samples.finish()?.trace], Vec::new(), output)?;
    say(format_args!("wrote {path:?}"));
    Ok(())
}

fn how_long(duration: Option<Duration>) -> String {
    duration.map_or("until Ctrl-C".to_owned(), |it| format!("for {it:?}"))
}

/// `None` if the process is to do any sampling. It needs no permission for that, but has its own rate.
fn sample_from_outside(
    pid: u32,
    sampling: &sampling::Options,
    folder: &Path,
) -> Result<Option<sampling::Samples>> {
    if sampling.sampler_request().of_threads() == SamplerRequest::default() {
        return Ok(None);
    }
    let can_sample = attach::describe(pid)?.can_sample;
    if can_sample && sampling.stack_rate.is_none() {
        return Ok(None);
    }
    let samples = sampling.start_for_process(pid, folder)?;
    if can_sample && samples.sampler.sampling().is_none() {
        say(
            "note: --stack-rate needs perf_event_open, so the process samples itself at its own rate",
        );
        // Its report would only say the same.
        let _ = samples.sampler.finish();
        return Ok(None);
    }
    Ok(Some(samples))
}

fn receive(
    mut connection: Connection,
    stop: Stop,
    pid: u32,
    duration: Option<Duration>,
    sampler_request: SamplerRequest,
    mut output: Output<'_>,
    path: &Path,
) -> Result<()> {
    let (mut stop, frames) = (Some(stop), Arc::new(AtomicU64::new(0)));
    let outcome = loop {
        match connection.next_frame() {
            Ok(Frame::Begun(process)) => {
                let Some(stop) = stop.take() else { continue };
                stop_in_time(stop, duration, Arc::clone(&frames))?;
                say(format_args!("recording {} (pid {pid}) {}", process.name, how_long(duration)));
                process.partial.iter().for_each(|why| say(format_args!("note: {why}")));
            }
            Ok(Frame::Packets(packets)) => {
                output.write(packets)?;
                frames.fetch_add(1, Relaxed);
            }
            Ok(Frame::Ended(outcome)) => break Ok(outcome),
            Err(error) if frames.load(Relaxed) == 0 => return Err(error.into()),
            Err(error) => break Err(error),
        }
    };
    output.finish()?;
    match outcome {
        Ok(Outcome {
            events_written,
            events_lost,
            problems,
            has_session_ended,
            sampling,
            heap,
        }) => {
            if sampler_request.heap && heap.is_empty() {
                say(sampling::NO_HEAP_PROFILE);
            }
            [sampling, heap].into_iter().filter(|text| !text.is_empty()).for_each(say);
            problems.iter().for_each(|problem| say(format_args!("warning: {problem}")));
            let why = if has_session_ended { "; the process's session has ended" } else { "" };
            say(format_args!("wrote {path:?}: {events_written} events, {events_lost} lost{why}"));
        }
        Err(error) => say(format_args!("warning: {error}, so {path:?} lacks the last events")),
    }
    Ok(())
}
