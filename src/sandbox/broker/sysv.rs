//! System V objects: the run can use those that it made, and they go when it ends.

use std::collections::HashMap;

use nix::{Result, errno::Errno};

use super::{
    caller::{Answer, Caller},
    identity::Actor,
};
use crate::sys::ipc::{self, Kind};

/// On the host they have no key, so they collide with nothing.
#[derive(Default)]
pub(super) struct Objects {
    /// By id: the key that the command knows each by, and who made it.
    made: HashMap<(Kind, i32), (i32, Actor)>,
    /// By that key: the id.
    ids: HashMap<(Kind, i32), i32>,
}

impl Objects {
    pub(super) fn handle(&mut self, caller: &Caller) -> Option<Result<Answer>> {
        // The argument that holds a control call's command.
        let (kind, command) = match caller.call {
            libc::SYS_shmget => return Some(self.get(Kind::Memory, caller, caller.int(2))),
            libc::SYS_semget => return Some(self.get(Kind::Semaphores, caller, caller.int(2))),
            libc::SYS_msgget => return Some(self.get(Kind::Queue, caller, caller.int(1))),
            libc::SYS_shmat => (Kind::Memory, None),
            libc::SYS_shmctl => (Kind::Memory, Some(caller.int(1))),
            libc::SYS_semop | libc::SYS_semtimedop => (Kind::Semaphores, None),
            libc::SYS_semctl => (Kind::Semaphores, Some(caller.int(2))),
            libc::SYS_msgsnd | libc::SYS_msgrcv => (Kind::Queue, None),
            libc::SYS_msgctl => (Kind::Queue, Some(caller.int(1))),
            _ => return None,
        };
        if command.is_some_and(|command| asks_for_totals(kind, command)) {
            return Some(Ok(Answer::Resume));
        }
        let object = (kind, caller.int(0));
        let Some(&(key, _)) = self.made.get(&object) else { return Some(Err(Errno::EINVAL)) };
        if command == Some(libc::IPC_RMID) {
            let removed = ipc::remove(kind, object.1);
            if removed != Err(Errno::EPERM) {
                self.made.remove(&object);
                self.ids.remove(&(kind, key));
            }
            return Some(removed.map(|()| Answer::Return(0)));
        }
        Some(Ok(Answer::Resume))
    }

    fn get(&mut self, kind: Kind, caller: &Caller, flags: i32) -> Result<Answer> {
        const EXCLUSIVE: i32 = libc::IPC_CREAT | libc::IPC_EXCL;
        let key = caller.int(0);
        match self.ids.get(&(kind, key)) {
            Some(_) if flags & EXCLUSIVE == EXCLUSIVE => return Err(Errno::EEXIST),
            Some(&id) => return Ok(Answer::Return(id.into())),
            None if key != libc::IPC_PRIVATE && flags & libc::IPC_CREAT == 0 => return Err(Errno::ENOENT),
            None => {}
        }
        let id = ipc::get(kind, libc::IPC_PRIVATE, caller.arguments[1], flags)?;
        self.made.insert((kind, id), (key, Actor::current()));
        if key != libc::IPC_PRIVATE {
            self.ids.insert((kind, key), id);
        }
        Ok(Answer::Return(id.into()))
    }
}

/// These name no object, and tell no more than `/proc/sysvipc` does.
fn asks_for_totals(kind: Kind, command: i32) -> bool {
    const SHM_INFO: i32 = 14;
    let of_kind = match kind {
        Kind::Memory => SHM_INFO,
        Kind::Semaphores => libc::SEM_INFO,
        Kind::Queue => libc::MSG_INFO,
    };
    command == libc::IPC_INFO || command == of_kind
}

impl Drop for Objects {
    fn drop(&mut self) {
        for ((kind, id), (_, maker)) in &self.made {
            // The user may have removed it already.
            let _ = maker.resume().and_then(|()| ipc::remove(*kind, *id));
        }
    }
}
