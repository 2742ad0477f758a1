//! The read-only terminal UI.
//!
//! The main thread draws, and blocks until the next [`Event`]. The [`workers`] do all disk I/O, so
//! that no key press waits for it.

mod app;
mod cursor;
mod draw;
mod indexer;
mod keys;
mod preview;
mod screen;
#[cfg(test)]
mod tests;
mod workers;

use std::sync::mpsc::{self, Sender};
use std::{io, iter, thread};

use agentpost::post::Post;
use anyhow::{Context, Result};
use ratatui::crossterm::event::{self, KeyEvent};

pub use app::App;
use app::WorkerUpdate;
use screen::Screen;
use workers::Workers;

use crate::app::signals;
use crate::output::health::FixFormatter;

enum Event {
    Key(KeyEvent),
    Resized,
    WorkerUpdate(WorkerUpdate),
    Signal(i32),
    Failed(anyhow::Error),
}

pub fn run(post: &Post, mut app: App, fix_formatter: FixFormatter) -> Result<()> {
    let (sender, events) = mpsc::channel();
    let on_signal = sender.clone();
    signals::on_termination_or_hangup(move |signal| drop(on_signal.send(Event::Signal(signal))))?;
    let mut workers = Workers::start(post, fix_formatter, &sender)?;
    let mut screen = Screen::enter().context("cannot set up the terminal")?;
    spawn_key_reader(sender)?;
    while !app.should_quit {
        workers.send_requests(&app);
        screen
            .draw(|frame| draw::draw_frame(frame, &mut app, post.now()))
            .context("cannot draw")?;
        // Handle all queued events before the next frame, so that key repeat does not lag.
        for event in iter::once(events.recv()?).chain(events.try_iter()) {
            match event {
                Event::Key(key) => keys::handle_key(&mut app, key),
                Event::Resized => {}
                Event::WorkerUpdate(update) => app.apply_update(update),
                Event::Failed(error) => return Err(error),
                Event::Signal(signal) => {
                    drop(screen);
                    signals::reraise(signal);
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}

fn spawn_key_reader(events: Sender<Event>) -> io::Result<()> {
    let listen = move || {
        loop {
            let event = match event::read().context("cannot read the keyboard") {
                Ok(event::Event::Key(key)) if !key.is_release() => Event::Key(key),
                Ok(event::Event::Resize(..)) => Event::Resized,
                Ok(_) => continue,
                Err(error) => Event::Failed(error),
            };
            if events.send(event).is_err() {
                return;
            }
        }
    };
    thread::Builder::new().spawn(listen).map(drop)
}
