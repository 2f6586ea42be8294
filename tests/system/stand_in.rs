//! A stand-in for the daemon that sends what the real one never would.

use std::fs::File;
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::JoinHandle;

use prost::encoding::{bytes, uint64};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use solco::prelude::*;
use solco_test_support::eventually;

use crate::daemon::Daemon;

const METHODS: &str = "InitializeConnection GetAsyncCommand RegisterDataSource Sync CommitData \
    RegisterTraceWriter UnregisterTraceWriter NotifyDataSourceStarted NotifyDataSourceStopped";

fn number(field: u32, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    uint64::encode(field, &value, &mut out);
    out
}

fn nested(field: u32, parts: &[Vec<u8>]) -> Vec<u8> {
    let mut out = Vec::new();
    bytes::encode(field, &parts.concat(), &mut out);
    out
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

struct StandIn {
    stream: UnixStream,
    /// The id of the latest request, as a field.
    request: Vec<u8>,
}

impl StandIn {
    fn read_request(&mut self) {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).unwrap();
        let mut body = vec![0; u32::from_le_bytes(length) as usize];
        self.stream.read_exact(&mut body).unwrap();
        self.request = body[..2].to_vec();
    }

    fn send(&mut self, bytes: &[u8]) {
        // The session may have hung up already.
        let _ = self.stream.write_all(bytes);
    }

    fn reply(&self, body: Vec<u8>) -> Vec<u8> {
        framed(&[self.request.clone(), nested(6, &[number(1, 1), nested(3, &[body])])].concat())
    }

    fn bind(&mut self, methods: &str) {
        self.read_request();
        let method =
            |(id, name): (u64, &str)| nested(3, &[number(1, id), nested(2, &[name.into()])]);
        let methods = (1..).zip(methods.split(' ')).flat_map(method).collect();
        self.send(&framed(&nested(4, &[number(1, 1), number(2, 1), methods])));
    }

    /// Behaves until the session asks for commands.
    fn greet(&mut self) -> &mut Self {
        self.bind(METHODS);
        self.read_request();
        self.send(&self.reply(Vec::new()));
        self.read_request();
        self
    }

    fn command(&mut self, field: u32, parts: &[Vec<u8>]) -> &mut Self {
        self.send(&self.reply(nested(field, parts)));
        self
    }

    fn start(&mut self) -> &mut Self {
        self.command(1, &[number(1, 1), nested(2, &[nested(1, &["track_event".into()])])])
    }

    fn share(&mut self, content: &[u8], page_kib: u64) -> &mut Self {
        let mut file: File = tempfile::tempfile().unwrap();
        file.write_all(content).unwrap();
        let (frame, descriptors) = (self.reply(nested(3, &[number(1, page_kib)])), [file.as_fd()]);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extras = SendAncillaryBuffer::new(&mut space);
        assert!(extras.push(SendAncillaryMessage::ScmRights(&descriptors)));
        sendmsg(&self.stream, &[IoSlice::new(&frame)], &mut extras, SendFlags::NOSIGNAL).unwrap();
        self
    }
}

/// The session starts on a thread, since it waits a while for an answer.
fn meet(daemon: &Daemon) -> (JoinHandle<Session>, StandIn, UnixListener) {
    let socket = &daemon.producer_sockets[0];
    let _ = std::fs::remove_file(socket);
    let listener = UnixListener::bind(socket).unwrap();
    let session = std::thread::spawn(|| Session::builder().system().start().unwrap());
    let stand_in = StandIn { stream: listener.accept().unwrap().0, request: Vec::new() };
    (session, stand_in, listener)
}

#[test]
fn malformed_frames_end_the_connection_with_a_reason_and_another_try() {
    type Misbehaviour = fn(&mut StandIn);
    let cases: [(&str, Misbehaviour); 11] = [
        ("a frame of 4294967295 bytes", |it| it.send(&[0xff; 64])),
        ("a malformed message", |it| it.send(&framed(&[0xff; 64]))),
        ("lacks GetAsyncCommand", |it| it.bind("InitializeConnection")),
        ("it said \"no\"", |it| it.greet().send(&framed(&nested(7, &[nested(1, &["no".into()])])))),
        ("a malformed message", |it| _ = it.greet().command(1, &[vec![0x12, 0x7f]])),
        ("no buffer", |it| _ = it.greet().command(3, &[number(1, 4)])),
        ("a start before its buffer", |it| _ = it.greet().start()),
        ("a buffer of 0 bytes", |it| _ = it.greet().share(&[], 4)),
        ("in pages of 0 KiB", |it| _ = it.greet().share(&[0; 8192], 0)),
        ("a second buffer", |it| _ = it.greet().share(&[0; 8192], 4).start().share(&[0; 8192], 4)),
        ("it hung up", |it| {
            it.greet().send(&framed(&[0; 64])[..20]);
            it.stream.shutdown(std::net::Shutdown::Write).unwrap();
        }),
    ];
    let daemon = Daemon::absent();
    for (reason, misbehave) in cases {
        let (session, mut stand_in, listener) = meet(&daemon);
        misbehave(&mut stand_in);
        let session = session.join().unwrap();
        // The next try gets no answer, so the reason stays.
        let _next = listener.accept().unwrap();
        eventually(reason, || session.connection_error().unwrap().to_string().contains(reason));
        assert!(!session.is_recording() && !trace_enabled!("app"));
        session.finish().unwrap();
    }
}

#[test]
fn tries_again_at_growing_intervals() {
    let daemon = Daemon::absent();
    let (session, first, listener) = meet(&daemon);
    let _session = session.join().unwrap();
    let start = std::time::Instant::now();
    drop(first);
    (0..4).for_each(|_| drop(listener.accept().unwrap()));
    assert!(start.elapsed().as_millis() >= 50 + 100 + 200 + 400);
}

#[test]
fn a_buffer_of_garbage_that_is_never_freed_does_not_hang_the_host() {
    let daemon = Daemon::absent();
    let (session, mut stand_in, _listener) = meet(&daemon);
    // An empty frame, an unknown command and a stop of nothing are passed over.
    stand_in.greet().send(&framed(&[]));
    stand_in.command(99, &[]).command(2, &[number(1, 42)]).share(&[0xff; 10_000], 4).start();
    let session = session.join().unwrap();
    eventually("it records", || session.is_recording());
    (0..200_000).for_each(|_| drop(trace_scope!("app", "flood")));
    // Nobody reads these, since the drain is waiting for a page.
    (0..2000).for_each(|request| _ = stand_in.command(5, &[number(2, request)]));
    let report = session.finish().unwrap();
    assert_eq!(report.events_written + report.events_lost, 200_000);
    assert!(report.events_lost > 190_000, "{report}");
}
