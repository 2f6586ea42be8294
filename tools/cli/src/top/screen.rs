//! The terminal while `top` has all of it.

use std::io::{self, Write};
use std::sync::mpsc::SyncSender;

use crossterm::event::{Event, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue, style::Print};

use super::News;
use super::window::Order;
use crate::table::{WIDTH, shortened};

const HELP: &str = "sort by: b busy, r rate, p p99, n name    q quits";

/// It gives the terminal back when it is dropped.
pub struct Screen(());

fn news_of(event: &Event) -> Option<News> {
    let Event::Key(key) = event else {
        return matches!(event, Event::Resize(..)).then_some(News::Redraw);
    };
    // Windows also tells of a key that is let go.
    if key.is_release() {
        return None;
    }
    Some(match key.code {
        KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => News::Quit,
        KeyCode::Char('q' | 'Q') | KeyCode::Esc => News::Quit,
        KeyCode::Char('b') => News::Sort(Order::Busy),
        KeyCode::Char('r') => News::Sort(Order::Rate),
        KeyCode::Char('p') => News::Sort(Order::Slowest),
        KeyCode::Char('n') => News::Sort(Order::Name),
        _ => return None,
    })
}

impl Screen {
    /// From now on, `tell` hears of keys and signals.
    pub fn open(tell: SyncSender<News>) -> io::Result<Self> {
        let on_signal = tell.clone();
        crate::interrupts::catch(move || _ = on_signal.send(News::Quit))?;
        terminal::enable_raw_mode()?;
        let screen = Self(());
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)?;
        let events = std::iter::from_fn(|| crossterm::event::read().ok());
        std::thread::spawn(move || {
            events.filter_map(|it| news_of(&it)).try_for_each(|it| tell.send(it))
        });
        Ok(screen)
    }

    /// `lines` gets the width and the height that it may fill.
    pub fn draw(&self, lines: impl FnOnce((usize, usize)) -> Vec<String>) -> io::Result<()> {
        // A terminal that was never given a size says 0.
        let (width, height) =
            terminal::size().ok().filter(|it| it.0 > 1 && it.1 > 1).unwrap_or((WIDTH as u16, 24));
        let (room, mut out) = (
            (usize::from(width) - 1, usize::from(height) - 1),
            io::BufWriter::with_capacity(1 << 16, io::stdout()),
        );
        let mut lines = lines(room);
        lines.resize(room.1, String::new());
        for (row, line) in (0..).zip(lines.iter().chain([&shortened(HELP, room.0)])) {
            queue!(out, cursor::MoveTo(0, row), Print(line), Clear(ClearType::UntilNewLine))?;
        }
        out.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = execute!(io::stdout(), cursor::Show, LeaveAlternateScreen);
        _ = terminal::disable_raw_mode();
    }
}
