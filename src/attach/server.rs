//! Listens on this process's socket, and gives each client a thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Attachable;
use super::served_client::ServedClient;
use crate::Error;
use crate::drain::PATIENCE;
use crate::os::{self, LocalListener};
use crate::record::writer;

const MAX_CLIENTS: usize = 16;
/// How often the thread checks that the socket is still there.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Dropping it sends the clients away, and removes the socket.
pub(crate) struct Server {
    wake: Box<dyn Fn() + Send>,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(session: Weak<dyn Attachable>, is_fork: bool) -> Result<Self, Error> {
        let listener = LocalListener::open(is_fork).map_err(|cause| Error::explained(&cause))?;
        crate::sample::expect_clients();
        let (wake, is_stopping) = (Box::new(listener.waker()), Arc::new(AtomicBool::new(false)));
        let stop = Arc::clone(&is_stopping);
        let thread = os::spawn("solco-listen", move || run(listener, &session, &stop))
            .map_err(|cause| Error::io("cannot start the socket's thread", &cause))?;
        Ok(Self { wake, is_stopping, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        // If that fails, the thread looks by itself within a second.
        (self.wake)();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(mut listener: LocalListener, session: &Weak<dyn Attachable>, is_stopping: &AtomicBool) {
    writer::mute();
    let mut clients = Vec::<(JoinHandle<()>, ServedClient)>::new();
    while !is_stopping.load(Relaxed) {
        if let Err(cause) = listener.stay_reachable()
            && let Some(session) = session.upgrade()
        {
            session.note_problem(&Error::explained(&cause));
        }
        let connection = listener.accept(CHECK_PERIOD, PATIENCE);
        clients.retain(|(thread, _)| !thread.is_finished());
        match (connection, session.upgrade().filter(|session| session.is_running())) {
            (Ok(Some(connection)), Some(session)) => {
                let refusal = refusal(connection.is_permitted(), clients.len());
                let client = ServedClient::new(connection);
                if let Some(why) = refusal {
                    client.refuse(why);
                } else {
                    let own = client.clone();
                    let thread = os::spawn("solco-client", move || own.serve(session));
                    clients.extend(thread.ok().map(|thread| (thread, client)));
                }
            }
            (Ok(_), _) => {}
            // The process may be out of descriptors, and the client is still waiting.
            _ => std::thread::sleep(CHECK_PERIOD / 10),
        }
    }
    #[cfg_attr(target_family = "wasm", allow(clippy::drop_non_drop))]
    drop(listener);
    see_off(clients);
}

/// Gives the clients one second in all to take their last packets.
fn see_off(clients: Vec<(JoinHandle<()>, ServedClient)>) {
    let wait = |naps| {
        let are_busy = |_: &u32| clients.iter().any(|(thread, _)| !thread.is_finished());
        (0..naps).take_while(are_busy).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
    };
    wait(500);
    clients.iter().for_each(|(_, client)| client.hang_up());
    wait(100);
}

fn refusal(is_permitted: bool, clients: usize) -> Option<&'static str> {
    if !is_permitted {
        return Some("only the user that runs the process, or root, may attach to it");
    }
    (clients >= MAX_CLIENTS).then_some("it has 16 clients already")
}
