//! Reads the files that an operator names, within a size limit, and decodes them strictly.

use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::error::{Error, Result};
use crate::i18n::{self, file as message};

/// The encoding of a file that has no byte order mark.
#[derive(Clone, Copy, Debug)]
pub enum TextEncoding {
    /// UTF-8; the command has no `--encoding` flag.
    Utf8,
    /// The value of `--encoding`, or UTF-8 if the flag is absent.
    FromFlag(Option<&'static Encoding>),
}

/// Parses the value of `--encoding`.
pub fn parse_encoding(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(i18n::native::unknown_encoding)
}

/// Reads a whole file. Fails if it is larger than `max_megabytes`.
pub fn read_bytes(path: &Path, max_megabytes: u64) -> Result<Vec<u8>> {
    let max_bytes = max_megabytes << 20;
    let to_error = |cause| Error::invalid_input(i18n::cannot_read(path.display(), cause));
    let file = std::fs::File::open(path).map_err(to_error)?;
    let mut bytes = Vec::new();
    // A pipe's metadata has no size, so the limit is also enforced while reading.
    if file.metadata().map_err(to_error)?.len() > max_bytes
        || file.take(max_bytes + 1).read_to_end(&mut bytes).map_err(to_error)? as u64 > max_bytes
    {
        return Err(Error::invalid_input(i18n::too_large(path.display(), max_megabytes)));
    }
    Ok(bytes)
}

/// Decodes the content of the text file at `path`. A byte order mark overrides `encoding`. Malformed bytes are an
/// error, which names their line and never quotes it.
pub fn decode_text(bytes: &[u8], path: &Path, encoding: TextEncoding) -> Result<String> {
    let requested_encoding = match encoding {
        TextEncoding::FromFlag(Some(encoding)) => encoding,
        TextEncoding::FromFlag(None) | TextEncoding::Utf8 => UTF_8,
    };
    let (content, used_encoding, is_malformed) = requested_encoding.decode(bytes);
    if content.contains('\0') {
        return Err(Error::invalid_input(message::not_text(path.display())));
    }
    if !is_malformed {
        return Ok(content.into_owned());
    }
    let valid_prefix = content.chars().take_while(|character| *character != char::REPLACEMENT_CHARACTER);
    let line = valid_prefix.filter(|character| *character == '\n').count() + 1;
    Err(Error::invalid_input(match encoding {
        TextEncoding::Utf8 => message::invalid_text(path.display(), line, used_encoding.name()),
        TextEncoding::FromFlag(_) => message::invalid_table_text(path.display(), line, used_encoding.name()),
    }))
}

/// Reads a text file in UTF-8, or in the encoding of its byte order mark.
pub fn read_text(path: &Path, max_megabytes: u64) -> Result<String> {
    decode_text(&read_bytes(path, max_megabytes)?, path, TextEncoding::Utf8)
}
