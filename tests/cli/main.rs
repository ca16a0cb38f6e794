//! Tests of the real binary. Each file is one subject; `support` builds the scenes that they run in.

mod audit;
mod ci;
mod compat;
mod evidence;
mod explain;
mod fence;
mod files;
mod git;
mod hosts;
mod install;
mod kernels;
mod network;
mod ordinary;
mod processes;
mod redaction;
mod suites;
mod review;
mod support;
mod terminal;
mod toolchains;
mod usage;
