//! An HTTP/1.1 server with timeouts for slow clients and graceful shutdown.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, Result};
use crate::i18n;

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<Full<Bytes>>;

const MAX_HEADER_BYTES: usize = 16 << 10;
const LISTEN_BACKLOG: u32 = 8192;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);
/// How long requests in flight may take after shutdown starts.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// An index into the `runtimes` of [`serve`].
#[derive(Clone, Copy)]
pub struct RuntimeIndex(pub usize);

pub fn build_response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(body.into().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    bind().map_err(|cause| Error::failed(i18n::op::cannot_listen(address, cause)))
}

/// Serves one connection until it closes. I/O errors are ignored, since they affect only this client.
async fn serve_connection<F: Future<Output = Response>>(
    stream: std::net::TcpStream,
    client_timeout: Duration,
    shutdown: CancellationToken,
    handler: impl Fn(Request) -> F,
) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    _ = stream.set_nodelay(true);
    // Disconnects a client that never reads its responses.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, (3 * client_timeout).as_millis() as u32);
    let service = service_fn(move |request| handler(request).map(Ok::<_, Infallible>));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(client_timeout)
        .max_buf_size(MAX_HEADER_BYTES)
        .writev(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    if shutdown.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

/// Accepts connections until `shutdown` is cancelled, and assigns them to `runtimes` round-robin.
/// `create_handler` is called once per connection, with the peer's address and the assigned runtime.
pub async fn serve<H, F>(
    listener: TcpListener,
    runtimes: &[Handle],
    client_timeout: Duration,
    shutdown: CancellationToken,
    create_handler: impl Fn(IpAddr, RuntimeIndex) -> H,
) where
    H: Fn(Request) -> F + Send + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    let connections = TaskTracker::new();
    for (index, runtime) in runtimes.iter().enumerate().cycle() {
        let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await else { break };
        match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer.ip().to_canonical()))) {
            Ok((stream, peer)) => {
                let handler = create_handler(peer, RuntimeIndex(index));
                connections
                    .spawn_on(serve_connection(stream, client_timeout, shutdown.child_token(), handler), runtime);
            }
            // The usual cause is the file descriptor limit, which clears when a connection closes.
            Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
    drop(listener);
    connections.close();
    // Connections that outlast the timeout end with their runtime.
    _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, connections.wait()).await;
}
