//! Threads for the calls that may block. The command decides how many calls there are, but not how many threads.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex, PoisonError},
};

use super::identity::Actor;
use crate::sys;

const MOST_THREADS: usize = 256;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
}

#[derive(Default)]
pub(super) struct Threads(Arc<Mutex<Queue>>);

impl Threads {
    /// Beyond the cap a job waits for its turn. To the command, that is only a slow call.
    /// The job is told whether its thread could take on the caller's identity.
    pub(super) fn run(&self, job: impl FnOnce(nix::Result<()>) + Send + 'static) -> io::Result<()> {
        let mut queue = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if queue.threads < MOST_THREADS {
            let shared = Arc::clone(&self.0);
            sys::process::spawn_thread(move || work(&shared))?;
            queue.threads += 1;
        }
        let actor = Actor::current();
        queue.waiting.push_back(Box::new(move || job(actor.resume())));
        Ok(())
    }
}

fn work(queue: &Mutex<Queue>) {
    loop {
        let mut queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(job) = queue.waiting.pop_front() else {
            queue.threads -= 1;
            return;
        };
        drop(queue);
        job();
    }
}
