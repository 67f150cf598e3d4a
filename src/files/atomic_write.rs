//! Atomic file replacement.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::i18n;

fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fails if no file can be created in the directory of `path`. Call it before a long operation that writes `path`.
pub fn require_writable(path: &Path) -> Result<()> {
    tempfile::tempfile_in(get_parent_directory(path))
        .map(drop)
        .map_err(|cause| Error::invalid_input(i18n::cannot_write(path.display(), cause)))
}

/// Replaces `path` atomically: `write_content` fills a temporary file, which is then renamed to `path`.
pub fn write_atomically(
    path: &Path,
    write_content: impl FnOnce(&mut BufWriter<&File>) -> std::io::Result<()>,
) -> Result<()> {
    let write_and_rename = || {
        let temp_file = tempfile::NamedTempFile::new_in(get_parent_directory(path))?;
        let mut writer = BufWriter::new(temp_file.as_file());
        write_content(&mut writer)?;
        writer.flush()?;
        drop(writer);
        temp_file.persist(path).map(drop).map_err(|error| error.error)
    };
    write_and_rename().map_err(|cause: std::io::Error| Error::failed(i18n::cannot_write(path.display(), cause.kind())))
}
