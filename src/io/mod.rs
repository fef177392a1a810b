//! Reading svmlight files: `label [qid:n] index:value ... [# comment]` on each line.

mod parse;
mod reader;

pub use parse::{Chunk, Layout};
pub use reader::Reader;
