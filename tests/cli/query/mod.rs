//! `list`, `show`, `status`, `tasks`, `ui` and `generate`.

mod fixture;
mod generate;
mod list;
mod mermaid;
mod packs;
mod show;
mod status;
mod tasks;
#[cfg(target_os = "linux")]
mod terminal;
