//! A file, plain or compressed, a block at a time. Threads parse the pieces of one block while the
//! next is read.

use std::io::Read;
use std::path::Path;

use liblzma::read::XzDecoder;
use niffler::send::compression::Format;

use super::{Chunk, Layout};
use crate::runtime::{Error, Result, parallel};

const PIECES: usize = 16;
/// Far above any real row, yet it stops a file with no line ends before memory does.
const LONGEST_LINE: usize = 1 << 30;

type Source = Box<dyn Read + Send>;

pub struct Reader {
    name: String,
    source: Source,
    layout: Layout,
    block_bytes: usize,
    /// Whole lines that are read and not yet parsed, and the text after them.
    ready: Vec<u8>,
    ahead: Vec<u8>,
    started: bool,
    lines: usize,
    pieces: [Chunk; PIECES],
}

/// Just past the last line end. A final CR does not count, since an LF may follow it.
fn whole_lines(text: &[u8]) -> Option<usize> {
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    text.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')).map(|last| last + 1)
}

/// Reads onto `text` until it has a whole line, and returns how much of it is whole lines.
fn read_block(source: &mut impl Read, text: &mut Vec<u8>, bytes: usize) -> std::io::Result<usize> {
    while text.len() <= LONGEST_LINE {
        let known = text.len().saturating_sub(1);
        if source.take(bytes as u64).read_to_end(text)? < bytes {
            return Ok(text.len());
        }
        if let Some(len) = whole_lines(&text[known..]) {
            return Ok(known + len);
        }
    }
    Err(std::io::Error::other(format!("a line is longer than {LONGEST_LINE} bytes")))
}

fn decompressed(file: Source) -> std::result::Result<Source, niffler::Error> {
    Ok(match niffler::send::sniff(file)? {
        // niffler's own xz decoder ends silently after the first of several joined files.
        (file, Format::Lzma) => Box::new(XzDecoder::new_multi_decoder(file)),
        (file, _) => niffler::send::get_reader(file)?.0,
    })
}

impl Reader {
    pub fn open(path: &Path, layout: Layout, block_bytes: usize) -> std::io::Result<Self> {
        // Blank lines pad the file, since telling its compression takes five bytes.
        let mut file = std::fs::File::open(path)?;
        let mut head = Vec::new();
        file.by_ref().take(5).read_to_end(&mut head)?;
        head.resize(5, b'\n');
        let source = decompressed(Box::new(std::io::Cursor::new(head).chain(file)))
            .map_err(std::io::Error::other)?;
        Ok(Self {
            name: path.display().to_string(),
            source,
            layout,
            block_bytes,
            ready: Vec::new(),
            ahead: Vec::new(),
            started: false,
            lines: 0,
            pieces: Default::default(),
        })
    }

    /// The next block's rows, in pieces; `None` at the end of the file.
    pub fn next_block(&mut self) -> Result<Option<&[Chunk]>> {
        if !std::mem::replace(&mut self.started, true) {
            self.parse_and_read()?;
        }
        if self.ready.is_empty() {
            return Ok(None);
        }
        self.parse_and_read()?;
        Ok(Some(&self.pieces))
    }

    fn parse_and_read(&mut self) -> Result<()> {
        let Self { source, ready, ahead, layout, block_bytes, pieces, name, .. } = self;
        let mut start = 0;
        let cut = |k: usize| {
            let text = &ready[start..k * ready.len() / PIECES];
            let len = if k == PIECES { text.len() } else { whole_lines(text).unwrap_or(0) };
            start += len;
            &text[..len]
        };
        let work: Vec<_> = (1..=PIECES).map(cut).zip(pieces.iter_mut()).collect();
        let parse = |(text, piece): (&[u8], &mut Chunk)| {
            piece.clear();
            piece.parse(text, *layout)
        };
        let read_ahead = || read_block(source, ahead, *block_bytes);
        let (read, parsed) = parallel::join(read_ahead, || parallel::map(work, parse));
        for (piece, result) in pieces.iter().zip(parsed) {
            self.lines += piece.lines;
            let line = self.lines + 1;
            result.map_err(|fault| Error::Invalid(format!("{name}, line {line}: {fault}")))?;
        }
        let whole =
            read.map_err(|error| Error::Invalid(format!("{name} cannot be read: {error}")))?;
        std::mem::swap(ready, ahead);
        ahead.clear();
        ahead.extend(ready.drain(whole..));
        Ok(())
    }
}
