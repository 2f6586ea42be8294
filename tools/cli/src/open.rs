//! `solco open`. The UI runs in the browser, and fetches the trace from a server on loopback.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tiny_http::{Header, Method, Response, Server};

use crate::packets;
use crate::terminal::say;

/// The trace's name for the UI's title, in characters that no URL needs to escape.
fn url_name(trace: &Path) -> String {
    let name = trace.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_")
}

pub fn run(trace: &Path, use_browser: bool, origin: &str, port: u16) -> Result<()> {
    let origin = origin.trim().trim_end_matches('/');
    let is_origin = ["https://", "http://"].iter().any(|scheme| origin.starts_with(scheme))
        && origin.bytes().all(|it| it.is_ascii_graphic());
    ensure!(is_origin, "{origin:?} is not an origin: write it like https://ui.perfetto.dev");
    let header = |name: &str, value: &str| {
        Header::from_bytes(name, value).map_err(|()| anyhow!("bad header {name}"))
    };
    let headers =
        [header("Access-Control-Allow-Origin", origin)?, header("Cache-Control", "no-cache")?];
    // The UI reads gzip too.
    if trace.extension().is_none_or(|extension| extension != "gz") {
        packets::open(trace)?;
    }
    let file = File::open(trace).with_context(|| format!("cannot read {trace:?}"))?;

    let server = Server::http((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        anyhow!("cannot listen on 127.0.0.1:{port}: {error}; stop the `solco open` or trace processor that has it, or drop the file on {origin}")
    })?;
    // Other users of this machine can reach the port, but cannot guess this.
    let path = format!("/{:016x}/{}", RandomState::new().hash_one(trace), url_name(trace));
    let address =
        format!("{origin}/#!/?url=http://{}{path}&referrer=open_trace_in_ui", server.server_addr());
    writeln!(std::io::stdout(), "{address}")?;
    if use_browser && let Err(error) = ::open::that_detached(&address) {
        say(format_args!("cannot start a browser ({error}): open the address yourself"));
    }
    say("waiting for the browser to fetch the trace; Ctrl-C stops");

    loop {
        let request = server.recv()?;
        if request.method() == &Method::Get && request.url() == path {
            let response =
                headers.into_iter().fold(Response::from_file(file), Response::with_header);
            // With a length, the UI can show its progress.
            let sent = request.respond(response.with_chunked_threshold(usize::MAX));
            return sent.context("the browser stopped fetching the trace");
        }
        // The UI also looks for a trace processor on this port.
        let _ = request.respond(Response::empty(404));
    }
}
