//! Nothing can attach to a WebAssembly instance, so these types have no values.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind::Unsupported};
use std::time::Duration;

pub fn place_of_listeners() -> String {
    String::new()
}

pub fn listening_processes() -> io::Result<BTreeSet<u32>> {
    Err(Unsupported.into())
}

pub enum LocalListener {}

impl LocalListener {
    pub fn open(_is_fork: bool) -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub fn waker(&self) -> fn() {
        match *self {}
    }

    pub fn stay_reachable(&mut self) -> io::Result<()> {
        match *self {}
    }

    pub fn accept(&mut self, _: Duration, _: Duration) -> io::Result<Option<LocalConnection>> {
        match *self {}
    }
}

pub struct LocalConnection(LocalListener);

impl LocalConnection {
    pub fn to_process(_: u32) -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub fn is_permitted(&self) -> bool {
        match self.0 {}
    }

    pub fn read(&self, _: &mut [u8], _: Duration) -> io::Result<Option<usize>> {
        match self.0 {}
    }

    pub fn write_all(&self, _: &[u8]) -> io::Result<()> {
        match self.0 {}
    }

    pub fn say_done(&self) {}

    pub fn shut_down(&self) {}
}
