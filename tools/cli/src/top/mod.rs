//! `solco top`.

mod screen;
mod window;

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Result;
use screen::Screen;
use solco::__private::attach::{Connection, Frame};
use solco::Timestamp;
use solco_format::sampling::SamplerRequest;
use solco_read::LiveReader;
use window::{Order, Window};

use crate::table::WIDTH;
use crate::terminal::say;

/// How far the table is behind the process. A future that is polled once gets its bar within 0.2 s.
const LAG_NANOS: u64 = 300_000_000;
/// How often to take in the events that are old enough.
const STEP: Duration = Duration::from_millis(50);

/// What the main thread waits for.
enum News {
    Begun(String),
    Packets(Vec<u8>),
    /// The recording has ended, or else broken off.
    Ended(Option<solco::Error>),
    Sort(Order),
    Redraw,
    Quit,
}

fn receive(
    mut connection: Connection,
    tell: &SyncSender<News>,
) -> Result<(), mpsc::SendError<News>> {
    loop {
        match connection.next_frame() {
            Ok(Frame::Begun(process)) => tell.send(News::Begun(process.name))?,
            Ok(Frame::Packets(packets)) => tell.send(News::Packets(packets.to_vec()))?,
            Ok(Frame::Ended(_)) => return tell.send(News::Ended(None)),
            Err(error) => return tell.send(News::Ended(Some(error))),
        }
    }
}

pub fn run(pid: u32, categories: &str, interval: Duration, count: Option<u64>) -> Result<()> {
    let (connection, stop) = Connection::record(pid, categories, SamplerRequest::default())?;
    // If this falls behind, the process drops events and counts them.
    let (tell, news) = mpsc::sync_channel(16);
    let screen = io::stdout().is_terminal().then(|| Screen::open(tell.clone())).transpose()?;
    std::thread::spawn(move || receive(connection, &tell));
    let mut top = Top {
        title: None,
        screen,
        reader: LiveReader::default(),
        current: Window::starting(Timestamp::now().as_boot_nanos()),
        shown: None,
        order: Order::Busy,
        interval: interval.as_nanos().try_into().unwrap_or(u64::MAX),
        tables_left: count.unwrap_or(u64::MAX),
    };

    let mut next_step = Instant::now();
    let ending = loop {
        match news.recv_timeout(next_step.saturating_duration_since(Instant::now())) {
            Ok(News::Begun(name)) => {
                (top.title, top.current) = (
                    Some(format!("{name} (pid {pid})")),
                    Window::starting(Timestamp::now().as_boot_nanos()),
                );
                top.draw()?;
            }
            Ok(News::Packets(packets)) => top.reader.add(&packets)?,
            Ok(News::Ended(Some(error))) if top.title.is_none() => return Err(error.into()),
            Ok(News::Ended(error)) => {
                top.advance(Timestamp::now().as_boot_nanos(), true)?;
                break Some(
                    error.map_or("the process's session has ended".to_owned(), |it| it.to_string()),
                );
            }
            Ok(News::Sort(order)) => {
                top.order = order;
                top.draw()?;
            }
            Ok(News::Redraw) => top.draw()?,
            Ok(News::Quit) | Err(RecvTimeoutError::Disconnected) => break None,
            Err(RecvTimeoutError::Timeout) => {}
        }
        if Instant::now() >= next_step {
            next_step = Instant::now() + STEP;
            top.advance(Timestamp::now().as_boot_nanos().saturating_sub(LAG_NANOS), false)?;
        }
        if top.tables_left == 0 {
            break None;
        }
    };
    stop.give_up();
    // The last table stays on the terminal.
    if top.screen.take().is_some() {
        top.print()?;
    }
    ending.into_iter().for_each(say);
    Ok(())
}

struct Top {
    /// `None` until the recording has begun.
    title: Option<String>,
    /// `None` if the output is no terminal.
    screen: Option<Screen>,
    reader: LiveReader,
    current: Window,
    shown: Option<Window>,
    order: Order,
    interval: u64,
    tables_left: u64,
}

impl Top {
    /// Takes in what happened before the boot time `bound`, and shows each table that is complete by then.
    fn advance(&mut self, bound: u64, is_last: bool) -> Result<()> {
        while self.title.is_some() && self.tables_left != 0 && bound > self.current.start {
            let end = self.current.start.saturating_add(self.interval);
            self.reader.advance(bound.min(end), &mut self.current)?;
            if bound < end && !is_last {
                break;
            }
            let mut window = std::mem::replace(&mut self.current, Window::starting(bound.min(end)));
            window.close(bound.min(end), &self.reader);
            (self.shown, self.tables_left) = (Some(window), self.tables_left - 1);
            if self.screen.is_some() { self.draw()? } else { self.print()? }
        }
        Ok(())
    }

    fn lines(&self, width: usize, height: usize) -> Vec<String> {
        let title = self.title.as_deref().unwrap_or("connecting");
        let waiting = || {
            vec![crate::table::shortened(
                &crate::terminal::printable(&format!("{title}: measuring")),
                width,
            )]
        };
        self.shown
            .as_ref()
            .map_or_else(waiting, |window| window.lines(title, self.order, width, height))
    }

    fn draw(&self) -> io::Result<()> {
        self.screen
            .as_ref()
            .map_or(Ok(()), |screen| screen.draw(|(width, height)| self.lines(width, height)))
    }

    fn print(&self) -> io::Result<()> {
        writeln!(io::stdout().lock(), "{}\n", self.lines(WIDTH, usize::MAX).join("\n"))
    }
}
