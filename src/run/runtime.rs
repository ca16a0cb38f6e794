//! What drives a run.

use tokio::{
    runtime::{Builder, Handle},
    sync::mpsc::UnboundedReceiver,
};

use super::streams::Control;
use crate::base::error::{Context, Result};

/// The caller's signals.
pub(crate) type Controls = UnboundedReceiver<Control>;

/// On a thread of its own if this one is already driving a runtime.
pub(crate) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> Result<T> {
    let drive = || Ok(Builder::new_current_thread().enable_all().build()?.block_on(future));
    let driven: std::io::Result<T> = match Handle::try_current() {
        Err(_) => drive(),
        Ok(_) => std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, drive)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        }),
    };
    driven.context(|| "cannot start a runtime".into())
}
