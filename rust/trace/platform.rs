//! What the trace needs from the operating system and cannot get in one way everywhere.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

/// The device and the inode. No other file has them while this one is open.
pub type Identity = (u64, u64);

#[cfg(unix)]
pub fn identity(metadata: &Metadata) -> Identity {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

/// Stable Rust has no file id here, so no descriptor is kept and scans go by content.
#[cfg(not(unix))]
pub fn identity(_: &Metadata) -> Identity {
    (0, 0)
}

/// The identity and the size of the file that is at `path` now.
pub fn locate(path: &Path) -> io::Result<(Identity, u64)> {
    // `fs::metadata` asks for the times too. That makes Linux stamp the next write more finely,
    // which costs a journal entry.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        let wanted = StatxFlags::INO | StatxFlags::SIZE;
        if let Ok(found) = statx(CWD, path, AtFlags::empty(), wanted) {
            let device = makedev(found.stx_dev_major, found.stx_dev_minor);
            return Ok(((device, found.stx_ino), found.stx_size));
        }
    }
    fs::metadata(path).map(|metadata| (identity(&metadata), metadata.len()))
}

/// Whether `file` is on a file system that answers without a server or another process.
#[cfg(target_os = "linux")]
pub fn is_local(file: &File) -> bool {
    const LOCAL: [u32; 7] = [
        0x0000_ef53, // ext2, ext3, ext4
        0x5846_5342, // XFS
        0x9123_683e, // Btrfs
        0x2fc1_2fc1, // ZFS
        0xf2f5_2010, // F2FS
        0x0102_1994, // tmpfs
        0x794c_7630, // overlayfs
    ];
    // The width and the sign of `f_type` vary with the target, and the magic is its low 32 bits.
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    rustix::fs::fstatfs(file).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
}

#[cfg(target_os = "macos")]
pub fn is_local(file: &File) -> bool {
    const MNT_LOCAL: u32 = 0x1000;
    rustix::fs::fstatfs(file).is_ok_and(|system| system.f_flags & MNT_LOCAL != 0)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_local(_: &File) -> bool {
    false
}

/// The `OSError` that Python would raise: of the subclass for its code, and naming the file.
pub fn os_error(py: Python<'_>, error: &io::Error, path: &Path) -> PyErr {
    let code = error.raw_os_error();
    let message = error.to_string();
    let reason = message.split(" (os error ").next().unwrap_or_default();
    let class = py.get_type::<PyOSError>();
    let made = if cfg!(windows) {
        class.call1((code, reason, path.as_os_str(), code))
    } else {
        class.call1((code, reason, path.as_os_str()))
    };
    made.map_or_else(|failure| failure, PyErr::from_value)
}
