//! `solco open`. The UI runs in the browser, and fetches the trace from a server on loopback.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Seek as _;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tiny_http::{Header, Method, Response, Server};

use crate::buffer::Buffer;
use crate::cut::{self, Request};
use crate::folders;
use crate::input::Input;
use crate::output::Output;
use crate::terminal::{parse_size, say};

const MAX_OPENED_PROCESSES: usize = 16;
/// How long a browser that the command started has to fetch the trace.
const PATIENCE: Duration = Duration::from_secs(120);

/// A deployment of the Perfetto UI.
struct Viewer {
    /// The scheme, host and port, spelt as a browser does, since CORS compares them as text.
    origin: String,
    /// The address of its page.
    page: String,
}

impl Viewer {
    fn parse(address: &str) -> Option<Self> {
        let address = address.trim().split('#').next()?;
        let (scheme, rest) = address.split_once("://")?;
        let scheme = scheme.to_ascii_lowercase();
        let usual_port = match &*scheme {
            "https" => ":443",
            "http" => ":80",
            _ => return None,
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let host = authority.rsplit('@').next()?.to_ascii_lowercase();
        let origin = format!("{scheme}://{}", host.strip_suffix(usual_port).unwrap_or(&host));
        // The UI finds its files relative to its folder.
        let is_whole = path.ends_with('/') || path.ends_with(".html") || path.contains('?');
        let page = format!("{scheme}://{authority}{path}{}", if is_whole { "" } else { "/" });
        let is_valid = !host.is_empty() && address.bytes().all(|it| it.is_ascii_graphic());
        is_valid.then_some(Self { origin, page })
    }
}

/// The trace's name for the UI's title, in characters that no URL needs to escape.
fn url_name(trace: &Path) -> String {
    let name = trace.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_")
}

/// Where a slice lies in a trace, in nanoseconds.
#[derive(Clone, Copy)]
pub struct TimeRange {
    start: u64,
    /// `None` if it never ends.
    duration: Option<u64>,
}

impl TimeRange {
    pub fn of(slice: &solco_read::Slice) -> Self {
        Self { start: slice.start(), duration: slice.duration().map(|it| it.as_nanos() as u64) }
    }

    /// The parameters with which the UI selects the slice and shows its time.
    fn parameters(self) -> String {
        let Self { start, duration } = self;
        duration.map_or(format!("&ts={start}&dur=-1"), |duration| {
            format!(
                "&ts={start}&dur={duration}&visStart={start}&visEnd={}",
                start.saturating_add(duration)
            )
        })
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}+{}",
            self.start,
            self.duration.map(|it| it.to_string()).unwrap_or_default()
        )
    }
}

impl FromStr for TimeRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (start, duration) = text.split_once('+')?;
            let duration = Some(duration.trim()).filter(|it| !it.is_empty()).map(str::parse);
            Some(Self { start: start.trim().parse().ok()?, duration: duration.transpose().ok()? })
        };
        parse().ok_or("write the slice's `ts` and `dur` in nanoseconds, like 81200000000+4200000")
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// The trace to show
    trace: PathBuf,
    /// Select and zoom in on the slice at START+DURATION, in nanoseconds, as `explain` prints them
    #[arg(long)]
    at: Option<TimeRange>,
    /// Add a track with the critical path of the slowest call with this name, or of the one at --at
    #[arg(long, value_name = "NAME")]
    critical_path: Option<String>,
    /// Cut a trace that is larger than this without its compression
    #[arg(long, value_name = "SIZE", default_value = "200M", value_parser = parse_size)]
    max_size: u64,
    /// Only print the address
    #[arg(short, long)]
    no_browser: bool,
    /// The address of another deployment of the Perfetto UI
    #[arg(long, default_value = "https://ui.perfetto.dev")]
    origin: String,
    /// The port on 127.0.0.1; ui.perfetto.dev may fetch only from 9001
    #[arg(long, default_value_t = 9001)]
    port: u16,
}

/// A cut of the trace, unless that is small enough, or is in a format that only the viewer knows.
///
/// With packets to `append`, it is always a cut, which has no compression around it.
fn cut_if_large(options: &Options, at: Option<TimeRange>, append: &[u8]) -> Result<Option<File>> {
    let (input, max_size) = (Input::open(&options.trace)?, &options.max_size);
    let Some(reading) = input.read().ok() else { return Ok(None) };
    let is_large = reading.reader.unpacked_size() > *max_size;
    if !is_large && append.is_empty() {
        return Ok(None);
    }
    let request = match at.filter(|_| is_large) {
        Some(TimeRange { start, duration }) => {
            Request::around(start..start.saturating_add(duration.unwrap_or(0)))
        }
        None => Request::between(0..u64::MAX),
    };
    let folder = folders::private_in(&std::env::temp_dir())?;
    let (path, request) =
        (folder.path().join("cut"), Request { max_bytes: Some(*max_size), ..request });
    let (mut output, report) = cut::cut(&input, reading, request, || Output::create(&path))?;
    output.write(append)?;
    output.finish()?;
    if is_large {
        say(format_args!("the trace is too large for the viewer, which gets {report}"));
    }
    Ok(Some(File::open(&path)?))
}

pub fn run(options: &Options) -> Result<()> {
    let Options { ref trace, at: mut place, no_browser, ref origin, port, .. } = *options;
    let viewer = Viewer::parse(origin).with_context(|| {
        format!("{origin:?} is not an origin: write it like https://ui.perfetto.dev")
    })?;
    // The UI reads many more formats than solco does, so only what it cannot read is refused.
    if Buffer::is_at(trace) {
        bail!("{trace:?} is a buffer: make a trace of it with `solco snapshot`");
    }
    let file = File::open(trace).with_context(|| format!("cannot read {trace:?}"))?;
    let mut path_track = Vec::new();
    if let Some(name) = &options.critical_path {
        crate::packets::open(trace, &indicatif::ProgressBar::hidden())?;
        let (call, steps) =
            crate::explain::path_of(&Input::open(trace)?, name, place.map(|it| it.start))?;
        (place, path_track) =
            (Some(TimeRange::of(&call)), crate::path_track::packets(call.name(), &steps));
    }
    let file = match file.metadata()? {
        found if found.is_dir() => bail!("{trace:?} is a folder, not a trace"),
        found if found.is_file() && found.len() == 0 => {
            bail!("{trace:?} is empty, so it is not a trace")
        }
        found if found.is_file() => cut_if_large(options, place, &path_track)
            .inspect_err(|why| {
                say(format_args!("warning: the viewer gets the whole trace: {why:#}"))
            })
            .unwrap_or_default()
            .unwrap_or(file),
        _ => file,
    };

    let layout = first_screen(&file)?;

    let page = &viewer.page;
    let by_hand = format!("open {page} and drop {trace:?} on it");
    let server = Server::http((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        anyhow!("cannot listen on 127.0.0.1:{port}: {error}; stop the `solco open` or trace processor that has it, or {by_hand}")
    })?;
    // Other users of this machine can reach the port, but cannot guess this.
    let path = format!("/{:016x}/{}", RandomState::new().hash_one(trace), url_name(trace));
    let (host, place) =
        (server.server_addr(), place.map(TimeRange::parameters).unwrap_or_default());
    let address =
        format!("{page}#!/?url=http://{host}{path}&referrer=open_trace_in_ui{place}{layout}");
    writeln!(std::io::stdout(), "{address}")?;
    if viewer.origin == "https://ui.perfetto.dev" && port != 9001 {
        say("warning: ui.perfetto.dev may fetch only from port 9001, so forward that to this one");
    }
    // Someone who opens the address by hand may take any time.
    let deadline = match (!no_browser).then(|| ::open::that_detached(&address)) {
        Some(Ok(())) => Some(Instant::now() + PATIENCE),
        Some(Err(error)) => {
            say(format_args!("cannot start a browser ({error}): open the address yourself"));
            None
        }
        None => None,
    };
    say("waiting for the browser to fetch the trace; Ctrl-C stops");
    let advice = format!(
        "Safari refuses to fetch from this machine, and other browsers may ask first: give the \
         address to Chrome or Firefox, or {by_hand}"
    );
    say(&advice);
    if !serve(&server, &path, file, &viewer.origin, deadline)? {
        bail!("no browser has fetched the trace in {PATIENCE:?}. {advice}");
    }
    Ok(())
}

/// With thread states, the UI starts with a row for each CPU, and draws a closed process by its states alone. These
/// parameters have it open solco's processes instead.
fn first_screen(mut file: &File) -> Result<String> {
    if !file.metadata()?.is_file() {
        return Ok(String::new());
    }
    let reader = solco_read::Reader::new(file.try_clone()?, String::new()).ok();
    let pids: BTreeSet<_> = (reader.iter().filter(|it| it.sampled().thread_states))
        .flat_map(|it| it.processes().map(|(pid, _)| pid.to_string()))
        .collect();
    drop(reader);
    file.rewind()?;
    if pids.is_empty() {
        return Ok(String::new());
    }
    let pids: Vec<_> = pids.into_iter().take(MAX_OPENED_PROCESSES).collect();
    let commands = serde_json::json!([
        {"id": "dev.perfetto.CollapseTracksByRegex", "args": ["^CPU Scheduling$"]},
        {"id": "dev.perfetto.ExpandTracksByRegex", "args": [format!(" ({})$", pids.join("|"))]},
    ]);
    Ok(format!("&startupCommands={}", utf8_percent_encode(&commands.to_string(), NON_ALPHANUMERIC)))
}

/// Sends `file` to the first page from `origin` that asks for `path`. Returns false if none has
/// by the `deadline`.
fn serve(
    server: &Server,
    path: &str,
    file: File,
    origin: &str,
    deadline: Option<Instant>,
) -> Result<bool> {
    let header = |name: &str, value: &str| {
        Header::from_bytes(name, value).map_err(|()| anyhow!("bad header {name}"))
    };
    let headers =
        [header("Access-Control-Allow-Origin", origin)?, header("Cache-Control", "no-cache")?];
    loop {
        let request = match deadline {
            Some(end) => server.recv_timeout(end.saturating_duration_since(Instant::now()))?,
            None => Some(server.recv()?),
        };
        let Some(request) = request else { return Ok(false) };
        let asker = request.headers().iter().find(|header| header.field.equiv("Origin"));
        if request.method() != &Method::Get || request.url() != path {
            // The UI also looks for a trace processor on this port.
            let _ = request.respond(Response::empty(404));
        } else if let Some(other) = asker.map(|it| it.value.as_str()).filter(|it| *it != origin) {
            // The browser would throw the answer away. A redirect can lead here.
            say(format_args!(
                "refused a page from {other}: if that is the UI, run again with --origin {other}"
            ));
            let _ = request.respond(Response::empty(403));
        } else {
            let response =
                headers.into_iter().fold(Response::from_file(file), Response::with_header);
            // With a length, the UI can show its progress.
            let sent = request.respond(response.with_chunked_threshold(usize::MAX));
            return sent.map(|()| true).context("the browser stopped fetching the trace");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_origin_is_the_one_that_a_browser_sends() {
        for (address, origin, page) in [
            ("https://ui.test/", "https://ui.test", "https://ui.test/"),
            ("HTTPS://UI.test:443/Ui", "https://ui.test", "https://UI.test:443/Ui/"),
            ("http://[::1]:443/#!/viewer", "http://[::1]:443", "http://[::1]:443/"),
            ("http://me@ui.test/index.html", "http://ui.test", "http://me@ui.test/index.html"),
            ("http://ui.test?a=b", "http://ui.test", "http://ui.test?a=b"),
        ] {
            let viewer = Viewer::parse(address).unwrap();
            assert_eq!((&*viewer.origin, &*viewer.page), (origin, page));
        }
        for address in ["ui.test", "ftp://ui.test", "https:///ui", "https://ui.test/a b"] {
            assert!(Viewer::parse(address).is_none(), "{address}");
        }
    }

    #[test]
    fn the_wait_ends_at_the_deadline() {
        let server = Server::http((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (file, deadline) = (tempfile::tempfile().unwrap(), Some(Instant::now()));
        assert!(!serve(&server, "/trace", file, "https://ui.test", deadline).unwrap());
    }
}
