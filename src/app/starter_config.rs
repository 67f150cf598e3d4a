//! `flashops init`: writes a commented config for either kind of shop.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::config::{ATTACHED_STARTER_CONFIG, NATIVE_STARTER_CONFIG, ShopKind};
use crate::error::{Error, Result};
use crate::i18n;

/// A config holds passwords, so only its owner may read it.
const CONFIG_FILE_MODE: u32 = 0o600;

pub fn write_starter_config(path: &Path, kind: ShopKind) -> Result<String> {
    let (starter, done) = match kind {
        ShopKind::Attached => (ATTACHED_STARTER_CONFIG, i18n::config::written(path.display())),
        ShopKind::Native => (NATIVE_STARTER_CONFIG, i18n::config::written_native(path.display())),
    };
    let created = File::options().write(true).create_new(true).mode(CONFIG_FILE_MODE).open(path);
    match created.and_then(|mut file| file.write_all(starter.as_bytes())) {
        Ok(()) => Ok(done),
        Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {
            Err(Error::invalid_input(i18n::config::exists(path.display())))
        }
        Err(cause) => Err(Error::failed(i18n::cannot_write(path.display(), cause))),
    }
}
