//! The stdio transport. It forwards stdin to the SDK line by line, and signals the end of input.
//!
//! The SDK does not cancel running calls at the end of input, so a waiting `poll` could otherwise
//! claim a message for a client that has disconnected.

use std::io;

use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::io::{StdioWriter, stdio_pipes};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::watch;

use super::raw_content::{replace_lone_surrogates, stringify_content};

const BUFFER_BYTES: usize = 64 * 1024;

/// Sets `is_closed` when stdin ends or fails.
pub fn open_stdio(is_closed: watch::Sender<bool>) -> (DuplexStream, StdioWriter) {
    let (stdin, stdout) = stdio_pipes();
    let (reader, writer) = tokio::io::duplex(BUFFER_BYTES);
    tokio::spawn(async move {
        let _ = forward_lines(stdin, writer).await;
        is_closed.send_replace(true);
    });
    (reader, stdout)
}

async fn forward_lines(input: impl AsyncRead + Unpin, mut output: DuplexStream) -> io::Result<()> {
    let mut input = BufReader::new(input);
    loop {
        // A longer line is forwarded in chunks, and the SDK rejects it.
        let (mut chunk, mut line) = ((&mut input).take(DEFAULT_MAX_LINE_LENGTH as u64), Vec::new());
        if chunk.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        replace_lone_surrogates(&mut line);
        output.write_all(&stringify_content(&line).map_or(line, String::into_bytes)).await?;
    }
}
