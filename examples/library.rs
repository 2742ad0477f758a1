//! The library on its own: a lead assigns a task, and a worker claims it, answers and archives it.
//!
//! Run it with `cargo run --example library`.

use std::error::Error;

use agentpost::format::describe;
use agentpost::message::{AgentName, Content, Status, TaskAssignment, TaskStatus};
use agentpost::post::{PollOptions, Post, SendOptions, Tenure};
use agentpost::store::{Access, Root};

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let root = Root::create(scratch.path().join("mail"), Access::Private)?;
    let (lead, worker): (AgentName, AgentName) = ("lead".parse()?, "worker".parse()?);
    root.create_mailbox(&lead)?;
    root.create_mailbox(&worker)?;
    let post = Post::new(root)?;
    let sent_by =
        |agent: &AgentName| SendOptions { from: Some(agent.clone()), ..SendOptions::default() };

    let task = TaskAssignment {
        task_id: "T-1".into(),
        description: "Fix the build".into(),
        ..TaskAssignment::default()
    };
    post.send(
        &[Content::TaskAssignment(task).into()],
        &SendOptions { to: vec![worker.clone()], ..sent_by(&lead) },
    )?;

    // If this process dies, whatever it holds is offered again at once.
    let mut consumer =
        post.inbox(&worker, PollOptions::default())?.consume(&worker, Tenure::Process)?;
    while let Some(taken) = consumer.take()? {
        if let Some(Content::TaskAssignment(task)) = taken.mail.message.typed_content() {
            println!("worker takes {}: {}", task.task_id, task.description);
            let done = TaskStatus {
                task_id: task.task_id,
                status: Status::Completed,
                ..TaskStatus::default()
            };
            post.send(&[taken.mail.reply(Content::TaskStatus(done))], &sent_by(&worker))?;
        }
        consumer.complete(&taken)?;
    }
    consumer.flush()?;

    for mail in post.poll(&lead)? {
        println!("lead hears from {}: {}", mail.message.sender(), describe(&mail.message));
    }
    Ok(())
}
