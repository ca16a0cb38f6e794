//! Tests of the real binary. Each file is one subject; `support` builds the scenes that they run in.

mod audit;
mod ci;
mod evidence;
mod files;
mod redaction;
mod support;
