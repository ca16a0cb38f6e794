//! Tests of the real binary. Each file is one subject; `support` builds the scenes that they run in.

mod audit;
mod ci;
mod evidence;
mod explain;
mod files;
mod hosts;
mod network;
mod processes;
mod redaction;
mod support;
mod terminal;
mod usage;
mod compat;
mod files;
mod git;
mod install;
mod kernels;
mod ordinary;
mod suites;
mod support;
mod toolchains;
