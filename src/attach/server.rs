//! Listens on this process's socket, and gives each client a thread.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Attachable;
use super::address::{Folder, connect};
use super::served_client::ServedClient;
use crate::drain::PATIENCE;
use crate::os::{self, FileId, LocalListener};
use crate::record::writer;
use crate::{Error, ErrorKind};

const MAX_CLIENTS: usize = 16;
/// How often the thread checks that the socket is still there.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Dropping it sends the clients away, and removes the socket.
pub(crate) struct Server {
    path: PathBuf,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

struct Socket {
    listener: LocalListener,
    folder: Folder,
    path: PathBuf,
    file: Option<FileId>,
    /// The user that the process was when it made this.
    user: u32,
}

impl Socket {
    fn bind(folder: &Folder) -> Result<Self, Error> {
        folder.create()?;
        let path = folder.socket_of(std::process::id());
        if connect(&path).is_ok() {
            let message = format!(
                "another process with this id listens on {path:?}, as in another container: name \
                 another folder in SOLCO_SOCKET_DIR"
            );
            return Err(Error::new(ErrorKind::Io, message));
        }
        let listener = LocalListener::bind(&path)
            .map_err(|cause| Error::io(format_args!("cannot listen on {path:?}"), &cause))?;
        let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600));
        let mut socket =
            Self { listener, folder: folder.clone(), path, file: None, user: os::user_id() };
        socket.file = socket.file_at_path();
        Ok(socket)
    }

    /// For a process that may have become another user since `folder` was chosen.
    fn bind_as_new_user(folder: &Folder) -> Result<Self, Error> {
        Self::bind(&folder.for_this_user()).or_else(|error| {
            let is_own = folder.path.metadata().is_ok_and(|it| it.uid() == os::user_id());
            if is_own { Err(error) } else { Self::bind(&Folder::usual()) }
        })
    }

    fn file_at_path(&self) -> Option<FileId> {
        self.path.symlink_metadata().ok().map(|found| FileId::of(&found))
    }

    /// The host may have closed it, and whatever cleans `/tmp` may have removed it.
    fn is_reachable(&self) -> bool {
        self.listener.is_ours() && self.file_at_path() == self.file
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.file_at_path() == self.file {
            let _ = os::remove(&self.path);
        }
    }
}

impl Server {
    pub fn start(session: Weak<dyn Attachable>, is_fork: bool) -> Result<Self, Error> {
        let folder = Folder::from_env();
        let socket =
            if is_fork { Socket::bind_as_new_user(&folder) } else { Socket::bind(&folder) }?;
        // Not on the new thread, since the program may go on to close the descriptors that this opens.
        let dead = socket.folder.pids().into_iter().filter(|pid| !os::process_exists(*pid));
        dead.for_each(|pid| drop(connect(&socket.folder.socket_of(pid))));
        crate::sample::expect_clients();
        let (path, is_stopping) = (socket.path.clone(), Arc::new(AtomicBool::new(false)));
        let stop = Arc::clone(&is_stopping);
        let thread = os::spawn("solco-listen", move || run(socket, &session, &stop))
            .map_err(|cause| Error::io("cannot start the socket's thread", &cause))?;
        Ok(Self { path, is_stopping, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        // Wakes the thread. If that fails, it looks by itself within a second.
        let _wake = connect(&self.path);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(socket: Socket, session: &Weak<dyn Attachable>, is_stopping: &AtomicBool) {
    writer::mute();
    let (first_user, folder) = (socket.user, socket.folder.clone());
    let (mut socket, mut clients) = (Some(socket), Vec::<(JoinHandle<()>, ServedClient)>::new());
    while !is_stopping.load(Relaxed) {
        if !socket.as_ref().is_some_and(Socket::is_reachable) {
            let old =
                socket.take().filter(|old| old.listener.is_ours() && old.user != os::user_id());
            let new = match os::user_id() == first_user {
                true => Socket::bind(&folder),
                false => Socket::bind_as_new_user(&folder),
            };
            if let (Err(error), None, Some(session)) = (&new, &old, session.upgrade()) {
                session.note_problem(error);
            }
            // A process that has given up its privileges may have no other place. Root still gets in.
            socket = new.ok().or(old);
        }
        let connection =
            socket.as_ref().map(|socket| socket.listener.accept(CHECK_PERIOD, PATIENCE));
        clients.retain(|(thread, _)| !thread.is_finished());
        match (connection, session.upgrade().filter(|session| session.is_running())) {
            (Some(Ok(Some(connection))), Some(session)) => {
                let client = ServedClient::new(connection);
                if let Some(why) = refusal(client.user(), clients.len()) {
                    client.refuse(why);
                } else {
                    let own = client.clone();
                    let thread = os::spawn("solco-client", move || own.serve(session));
                    clients.extend(thread.ok().map(|thread| (thread, client)));
                }
            }
            (Some(Ok(_)), _) => {}
            // The process may be out of descriptors, and the client is still waiting.
            _ => std::thread::sleep(CHECK_PERIOD / 10),
        }
    }
    drop(socket);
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

fn refusal(user: Option<u32>, clients: usize) -> Option<&'static str> {
    if user != Some(os::user_id()) && user != Some(0) {
        return Some("only the user that runs the process, or root, may attach to it");
    }
    (clients >= MAX_CLIENTS).then_some("it has 16 clients already")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_user_and_root_are_served() {
        assert_eq!(refusal(Some(os::user_id()), 0), None);
        assert_eq!(refusal(Some(0), 0), None);
        for user in [None, Some(os::user_id() + 1)] {
            assert!(refusal(user, 0).unwrap().contains("only the user"));
        }
    }
}
