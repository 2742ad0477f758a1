//! A mailbox for software agents: one message is one file, its directory is its state, and a rename
//! changes the state.
//!
//! ```
//! use agentpost::message::{AgentName, Content};
//! use agentpost::post::{Post, SendOptions};
//! use agentpost::store::{Access, Root};
//!
//! # let scratch = tempfile::tempdir()?;
//! let root = Root::create(scratch.path().join("root"), Access::Private)?;
//! let (lead, worker): (AgentName, AgentName) = ("lead".parse()?, "worker".parse()?);
//! root.create_mailbox(&lead)?;
//! root.create_mailbox(&worker)?;
//! let post = Post::new(root)?;
//!
//! let options = SendOptions { from: Some(lead), to: vec![worker.clone()], ..Default::default() };
//! post.send(&[Content::Text { text: "Run the tests".into() }.into()], &options)?;
//!
//! for stored in post.poll(&worker)? {
//!     assert_eq!(stored.message.text().unwrap(), "Run the tests");
//!     for result in post.archive(&worker, &[&stored.handle()])? {
//!         result?;
//!     }
//! }
//! assert!(post.poll(&worker)?.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The layers, each using only those below it:
//!
//! | Module | Its job |
//! |---|---|
//! | [`post`] | the operations: send, route, poll, claim, archive |
//! | [`store`] | paths and bytes: the layout of a root, atomic moves, locks, history |
//! | [`format`](mod@format) | bytes to and from a message, with its problems; no I/O |
//! | [`message`] | the model |
//!
//! The library takes its root, settings and clock as arguments. It never prints, exits, starts a
//! process or reads the environment.

pub mod format;
#[doc(hidden)]
pub mod internal;
pub mod message;
pub mod post;
pub mod store;
