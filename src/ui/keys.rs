//! Key bindings and their help line.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use strum::VariantArray;

use super::app::{App, Tab};

pub fn handle_key(app: &mut App, key: KeyEvent) {
    // Control and Alt together are AltGr, which types characters.
    if key.modifiers == KeyModifiers::CONTROL {
        app.should_quit |= key.code == KeyCode::Char('c');
    } else if let Some(search_input) = app.search_input.take() {
        handle_search_key(app, search_input, key.code);
    } else {
        handle_navigation_key(app, key.code);
    }
}

fn handle_search_key(app: &mut App, mut search_input: String, key: KeyCode) {
    match key {
        KeyCode::Esc => return,
        KeyCode::Enter => return app.set_search(&search_input),
        KeyCode::Backspace => drop(search_input.pop()),
        KeyCode::Char(c) => search_input.push(c),
        _ => {}
    }
    app.search_input = Some(search_input);
}

fn handle_navigation_key(app: &mut App, key: KeyCode) {
    use KeyCode::{BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up};
    let (page_rows, tabs) = (app.page_rows.max(1).cast_signed(), Tab::VARIANTS);
    match key {
        Char('q') => app.should_quit = true,
        Down | Char('j') => app.move_by(1),
        Up | Char('k') => app.move_by(-1),
        PageDown => app.move_by(page_rows),
        PageUp => app.move_by(-page_rows),
        End | Char('G') => app.move_by(isize::MAX),
        Home | Char('g') => app.move_by(isize::MIN),
        Right | Char('l') => app.move_agent(1),
        Left | Char('h') => app.move_agent(-1),
        Char(' ') => app.preview_pager.scroll_pages(1),
        Char('b') => app.preview_pager.scroll_pages(-1),
        Enter => app.open_selection(),
        Char('/') => app.search_input = Some(String::new()),
        Esc if app.shows_thread => app.shows_thread = false,
        Esc => app.lookup = None,
        KeyCode::Tab => app.tab = tabs[(app.tab as usize + 1) % tabs.len()],
        BackTab => app.tab = tabs[(app.tab as usize + tabs.len() - 1) % tabs.len()],
        Char(digit @ '1'..='3') => app.tab = tabs[digit as usize - '1' as usize],
        _ => {}
    }
}

/// Returns the keys and actions for the help line, which must fit in 80 columns.
pub fn list_bindings(app: &App) -> Vec<(&'static str, &'static str)> {
    if app.search_input.is_some() {
        return vec![("enter", "search"), ("esc", "cancel")];
    }
    let open = if app.shows_thread { "message" } else { "thread" };
    let search = if app.lookup.is_none() { ("/", "search") } else { ("esc", "all") };
    let keys: &[_] = match app.tab {
        Tab::Messages => {
            &[("↑↓", "move"), ("←→", "agent"), ("enter", open), ("space/b", "read"), search]
        }
        Tab::Tasks => &[("↑↓", "move"), ("←→", "agent"), ("enter", "messages")],
        Tab::Status => &[("↑↓", "scroll"), ("←→", "agent")],
    };
    [&[("q", "quit"), ("tab", "view")], keys].concat()
}
