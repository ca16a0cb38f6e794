//! A command's three streams and its terminal, and the supervision that sees them to their end.

mod connect;
mod destination;
mod flow;
mod input;
mod input_file;
mod leftovers;
mod output;
mod pace;
mod stop;
mod supervise;
mod terminal;
#[cfg(test)]
mod tests;

pub(crate) use connect::terminal_modes;
pub(crate) use destination::{data_file, stdout_is_data};
pub(crate) use flow::{enlarge_pipe, flow};
pub(crate) use input::InputReader;
pub(crate) use supervise::{Control, Interruption, Outcome, supervise};
