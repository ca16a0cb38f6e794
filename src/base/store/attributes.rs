//! A file's extended attributes, among which is its access list.

use std::{fs::File, io, path::Path};

use xattr::FileExt;

pub(crate) const ACCESS_ACL: &str = "system.posix_acl_access";
pub(crate) const DEFAULT_ACL: &str = "system.posix_acl_default";

/// Gives `to` the attributes of `from`. It fails only if the access list cannot be kept.
pub(crate) fn copy_attributes(from: &Path, to: &File) -> io::Result<()> {
    // A new file may have got a list from its directory.
    let _ = to.remove_xattr(ACCESS_ACL);
    for name in xattr::list_deref(from).into_iter().flatten() {
        // The kernel takes a program's capabilities away whenever its content changes.
        if name == "security.capability" {
            continue;
        }
        let copied = xattr::get_deref(from, &name).and_then(|value| to.set_xattr(&name, &value.unwrap_or_default()));
        if name == ACCESS_ACL {
            copied?;
        }
    }
    Ok(())
}
