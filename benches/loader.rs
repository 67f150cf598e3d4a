//! HTTP load from one thread, with requests made beforehand, so that it costs the server's cores little.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::measure::quantile;

#[derive(Default)]
pub struct LoadResult {
    pub seconds: f64,
    /// Response counts by status code. Status 0 counts requests whose connection failed.
    pub status_counts: BTreeMap<u16, usize>,
    latencies_ms: Vec<f64>,
}

impl LoadResult {
    pub fn per_second(&self) -> f64 {
        self.latencies_ms.len() as f64 / self.seconds
    }

    pub fn p99_ms(&self) -> f64 {
        quantile(self.latencies_ms.iter().copied(), 0.99)
    }

    #[track_caller]
    pub fn assert_status(self, status: u16) -> Self {
        assert_eq!(self.status_counts.keys().collect::<Vec<_>>(), [&status], "{:?}", self.status_counts);
        self
    }
}

/// Encodes a request. `line` is a method and a path, and each line of `headers` ends with CRLF.
pub fn encode_request(line: &str, headers: &str, body: &str) -> Vec<u8> {
    format!("{line} HTTP/1.1\r\nHost: shop\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).into()
}

async fn send_request(stream: &mut TcpStream, request: &[u8], response: &mut Vec<u8>) -> Option<u16> {
    stream.write_all(request).await.ok()?;
    response.clear();
    // Every benchmarked server ends its response with a JSON object.
    while !response.ends_with(b"}") {
        stream.read_buf(response).await.ok().filter(|length| *length > 0)?;
    }
    str::from_utf8(&response[9..12]).ok()?.parse().ok()
}

async fn connect(port: u16) -> TcpStream {
    loop {
        match TcpStream::connect(("127.0.0.1", port)).await {
            Ok(stream) if stream.set_nodelay(true).is_ok() => return stream,
            _ => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

/// Sends `requests` over `connections` connections. Each sends its next request as soon as it has a response.
pub fn send_requests(port: u16, connections: usize, requests: &[Vec<u8>]) -> LoadResult {
    flashops::stores::http::raise_open_file_limit();
    let next_index = Cell::new(0);
    let load = RefCell::new(LoadResult::default());
    let run_connection = async |mut stream: TcpStream| {
        let mut response = Vec::with_capacity(1024);
        while let Some(request) = requests.get(next_index.replace(next_index.get() + 1)) {
            let started_at = Instant::now();
            let status = send_request(&mut stream, request, &mut response).await;
            load.borrow_mut().latencies_ms.push(started_at.elapsed().as_secs_f64() * 1000.0);
            *load.borrow_mut().status_counts.entry(status.unwrap_or_default()).or_default() += 1;
            if status.is_none() {
                stream = connect(port).await;
            }
        }
    };
    let seconds = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
        tokio::task::unconstrained(async {
            let mut streams = Vec::new();
            for _ in 0..connections {
                streams.push(connect(port).await);
            }
            let started_at = Instant::now();
            futures_util::future::join_all(streams.into_iter().map(run_connection)).await;
            started_at.elapsed().as_secs_f64()
        }),
    );
    LoadResult { seconds, ..load.into_inner() }
}
