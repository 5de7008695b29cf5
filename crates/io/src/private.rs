//! Files and folders that only their owner can read. Outside Unix they get what their parent folder gives them.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

#[cfg(unix)]
const GROUP_AND_OTHERS: u32 = 0o077;

/// Whether the user has asked for new lakes, reports and exports to follow the umask.
pub fn is_sharing() -> bool {
    std::env::var_os("ENDOLAKE_SHARE").is_some_and(|value| value == "1")
}

/// Creates a private folder, and any parents with the usual modes. A folder that exists stays as it is.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(folder)
}

/// For a lake or a folder of results: private, unless the user is sharing.
pub fn create_output_folder(folder: &Path) -> io::Result<()> {
    if is_sharing() { fs::create_dir_all(folder) } else { create_folder(folder) }
}

/// Creates a private file. It is an error if the file exists.
pub fn create_file(file: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.read(true).write(true).create_new(true).open(file)
}

#[cfg(unix)]
pub fn is_private(path: &Path) -> io::Result<bool> {
    Ok(fs::metadata(path)?.mode() & GROUP_AND_OTHERS == 0)
}

#[cfg(not(unix))]
pub fn is_private(_: &Path) -> io::Result<bool> {
    Ok(true)
}

/// Takes away whatever access other users have.
pub fn close_to_others(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if !is_private(path)? {
        let mode = fs::metadata(path)?.mode() & !GROUP_AND_OTHERS;
        fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// Gives `new` the mode, owner, group and access list of the file `old`, which it is about to replace.
pub fn copy_access(old: &Path, new: &File) -> io::Result<()> {
    let metadata = fs::metadata(old)?;
    #[cfg(unix)]
    {
        // Only root can give a file away.
        fchown(new, Some(metadata.uid()), None).ok();
        if new.metadata()?.gid() != metadata.gid() && fchown(new, None, Some(metadata.gid())).is_err() {
            // What the old group was allowed must not pass to another group.
            return new.set_permissions(fs::Permissions::from_mode(metadata.mode() & !0o070));
        }
    }
    #[cfg(target_os = "linux")]
    {
        const ACCESS_LIST: &str = "system.posix_acl_access";
        let mut list = vec![0; 1 << 16];
        match rustix::fs::getxattr(old, ACCESS_LIST, &mut list[..]) {
            Ok(length) => {
                rustix::fs::fsetxattr(new, ACCESS_LIST, &list[..length], rustix::fs::XattrFlags::empty())?
            }
            // The new file may have inherited a list from its folder.
            Err(_) => _ = rustix::fs::fremovexattr(new, ACCESS_LIST),
        }
    }
    // Some file systems fix every mode, and refuse any change.
    match new.metadata()?.permissions() == metadata.permissions() {
        true => Ok(()),
        false => new.set_permissions(metadata.permissions()),
    }
}
