//! A copy of the datagram that a call means to send.

use std::{mem::offset_of, net::IpAddr};

use libc::{cmsghdr, iovec, mmsghdr, msghdr};
use nix::{Result, errno::Errno};

use crate::sandbox::broker::{
    caller::Caller,
    listeners::{LOOPBACK_INDEX, array},
};

const LONGEST_DATAGRAM: usize = 65_535;
const LONGEST_CONTROL: usize = 1024;
const UDP_SEGMENT: i32 = 103;
/// Control messages that have no say in where a datagram goes.
const HARMLESS: [(i32, i32); 6] = [
    (libc::IPPROTO_IP, libc::IP_TOS),
    (libc::IPPROTO_IP, libc::IP_TTL),
    (libc::IPPROTO_IPV6, libc::IPV6_TCLASS),
    (libc::IPPROTO_IPV6, libc::IPV6_HOPLIMIT),
    (libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG),
    (libc::IPPROTO_UDP, UDP_SEGMENT),
];

#[derive(Default)]
pub(super) struct Message {
    pub address: Option<Vec<u8>>,
    pub data: Vec<u8>,
    /// The harmless control messages.
    pub control: Vec<u8>,
    /// The address that it asks to be sent from.
    pub source: Option<IpAddr>,
}

impl Message {
    /// Of a `write`, `writev`, `sendto` or `sendmsg`.
    pub(super) fn of(caller: &Caller) -> Result<Self> {
        let [_, pointer, length, _, address, _] = caller.arguments;
        let mut message = Self::default();
        match caller.call {
            libc::SYS_sendmsg => return Self::from_header(caller, pointer, caller.int(2)),
            libc::SYS_writev => message.gather(caller, pointer, length)?,
            libc::SYS_sendto => {
                check_flags(caller.int(3))?;
                if address != 0 {
                    message.read_address(caller, address, caller.int(5))?;
                }
                message.append(caller, pointer, length)?;
            }
            _ => message.append(caller, pointer, length)?,
        }
        Ok(message)
    }

    /// One of those of a `sendmmsg`.
    pub(super) fn in_batch(caller: &Caller, index: u32) -> Result<Self> {
        Self::from_header(caller, batch_entry(caller, index, 0), caller.int(3))
    }

    fn from_header(caller: &Caller, pointer: u64, flags: i32) -> Result<Self> {
        check_flags(flags)?;
        let header = read(caller, pointer, size_of::<msghdr>())?;
        let mut message = Self::default();
        let address = word(&header, offset_of!(msghdr, msg_name))?;
        let address_length = int(&header, offset_of!(msghdr, msg_namelen))?;
        if address != 0 && address_length != 0 {
            message.read_address(caller, address, address_length)?;
        }
        let parts = word(&header, offset_of!(msghdr, msg_iov))?;
        message.gather(caller, parts, word(&header, offset_of!(msghdr, msg_iovlen))?)?;
        let control_length = word(&header, offset_of!(msghdr, msg_controllen))? as usize;
        if control_length > LONGEST_CONTROL {
            return Err(Errno::ENOBUFS);
        }
        message.sift(&read(caller, word(&header, offset_of!(msghdr, msg_control))?, control_length)?)?;
        Ok(message)
    }

    fn read_address(&mut self, caller: &Caller, pointer: u64, length: i32) -> Result<()> {
        let length = usize::try_from(length).map_err(|_| Errno::EINVAL)?;
        self.address = Some(read(caller, pointer, length.min(size_of::<libc::sockaddr_storage>()))?);
        Ok(())
    }

    fn gather(&mut self, caller: &Caller, parts: u64, count: u64) -> Result<()> {
        if count > libc::UIO_MAXIOV as u64 {
            return Err(Errno::EMSGSIZE);
        }
        for part in read(caller, parts, count as usize * size_of::<iovec>())?.chunks(size_of::<iovec>()) {
            self.append(caller, word(part, offset_of!(iovec, iov_base))?, word(part, offset_of!(iovec, iov_len))?)?;
        }
        Ok(())
    }

    fn append(&mut self, caller: &Caller, pointer: u64, length: u64) -> Result<()> {
        if length > (LONGEST_DATAGRAM - self.data.len()) as u64 {
            return Err(Errno::EMSGSIZE);
        }
        self.data.extend(read(caller, pointer, length as usize)?);
        Ok(())
    }

    /// Keeps the harmless control messages, takes the source from `PKTINFO`, and refuses the rest.
    fn sift(&mut self, mut control: &[u8]) -> Result<()> {
        while control.len() >= size_of::<cmsghdr>() {
            let length = word(control, 0)? as usize;
            let body = control.get(size_of::<cmsghdr>()..length).ok_or(Errno::EINVAL)?;
            let padded = length.next_multiple_of(size_of::<usize>());
            match (int(control, offset_of!(cmsghdr, cmsg_level))?, int(control, offset_of!(cmsghdr, cmsg_type))?) {
                (libc::IPPROTO_IP, libc::IP_PKTINFO) => {
                    self.choose_source(array::<4>(body, 4).ok_or(Errno::EINVAL)?.into(), int(body, 0)?)?;
                }
                (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                    self.choose_source(array::<16>(body, 0).ok_or(Errno::EINVAL)?.into(), int(body, 16)?)?;
                }
                kind if HARMLESS.contains(&kind) => {
                    self.control.extend(&control[..length]);
                    self.control.resize(self.control.len() + padded - length, 0);
                }
                _ => return Err(Errno::EINVAL),
            }
            control = control.get(padded..).unwrap_or_default();
        }
        Ok(())
    }

    fn choose_source(&mut self, ip: IpAddr, interface: i32) -> Result<()> {
        if interface != 0 && interface as u32 != LOOPBACK_INDEX {
            return Err(Errno::ENETUNREACH);
        }
        if !ip.to_canonical().is_unspecified() {
            self.source = Some(ip);
        }
        Ok(())
    }
}

/// Fills in how much of one message of a `sendmmsg` was sent.
pub(super) fn report_length(caller: &Caller, index: u32, length: usize) -> Result<()> {
    caller.write(batch_entry(caller, index, offset_of!(mmsghdr, msg_len)), &(length as u32).to_ne_bytes())
}

fn batch_entry(caller: &Caller, index: u32, offset: usize) -> u64 {
    caller.arguments[1].saturating_add((index as usize * size_of::<mmsghdr>() + offset) as u64)
}

/// With `MSG_MORE` a datagram would leave later, when its port may be someone else's.
fn check_flags(flags: i32) -> Result<()> {
    if flags & (libc::MSG_MORE | libc::MSG_OOB) == 0 { Ok(()) } else { Err(Errno::EOPNOTSUPP) }
}

pub(super) fn read(caller: &Caller, pointer: u64, length: usize) -> Result<Vec<u8>> {
    if length == 0 {
        return Ok(Vec::new());
    }
    let bytes = caller.read(pointer, length)?;
    if bytes.len() == length { Ok(bytes) } else { Err(Errno::EFAULT) }
}

pub(super) fn word(bytes: &[u8], at: usize) -> Result<u64> {
    array(bytes, at).map(u64::from_ne_bytes).ok_or(Errno::EINVAL)
}

fn int(bytes: &[u8], at: usize) -> Result<i32> {
    array(bytes, at).map(i32::from_ne_bytes).ok_or(Errno::EINVAL)
}
