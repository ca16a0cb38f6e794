//! A [`Boundary`] and a [`Kernel`] become a [`Plan`]: plain data, which `child` applies after the fork.
//!
//! Each mechanism records what it holds, and where it falls short, in the function that builds it.

mod announced;
mod boundary;
pub(crate) mod broker;
pub(crate) mod child;
mod loopback;
mod plan;
pub(crate) mod process;
mod resolver;
mod trace;

pub(crate) use boundary::{
    Access, Boundary, FileCopy, FileEnforcement, Files, Grant, Hidden, Layer, MOUNT_POINT_MODE, Marks, NetworkAccess,
    Options, Origin, Ownership, Permission, PrivateHome, ResourceLimits, Role, Secrecy, TMP, Tier, Tmp, is_dotted,
};
pub(crate) use child::Modes;
pub(crate) use loopback::{Loopback, OpenedPort, OpenedPorts};
pub(crate) use plan::{Kernel, Scratch, comes_with_multi_user, raise_descriptor_limit, remove_leftovers, temp_path};
pub(crate) use process::{Command, End, Ends, Entrance, Ports, Sandbox, StepOutcome, Unstarted};
pub(crate) use resolver::listed_hosts;
pub(crate) use trace::{Attempt, DenialEvent, FOREIGN_CALLS, MadeInTmp, Service, Target, Writes, refuses};

pub(crate) use process::{Covers, handle::Job};
pub(crate) use trace::{Journal, News, Trace};
