//! A TCP proxy in front of a real server, with which a test can act between any two requests.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

/// What the proxy does with one request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProxyAction {
    Forward,
    /// Closes the connection without forwarding the request.
    DropRequest,
    /// Forwards the request, and closes the connection before the response.
    DropResponse,
}

/// Starts a proxy to `server_port`, and returns the proxy's port. `interceptor` sees each request before the server
/// does.
pub fn start_proxy(server_port: u16, interceptor: impl Fn(&[u8]) -> ProxyAction + Send + Sync + 'static) -> u16 {
    start_routing_proxy(move || server_port, interceptor)
}

/// Starts a proxy that calls `server_port` to route each new connection, and returns the proxy's port.
pub fn start_routing_proxy(
    server_port: impl Fn() -> u16 + Send + 'static,
    interceptor: impl Fn(&[u8]) -> ProxyAction + Send + Sync + 'static,
) -> u16 {
    let listener = bind_unresponsive_listener();
    let interceptor = Arc::new(interceptor);
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Ok(mut server) = TcpStream::connect(("127.0.0.1", server_port())) else { continue };
            [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            let mut from_server = server.try_clone().unwrap();
            let mut to_client = client.try_clone().unwrap();
            let interceptor = interceptor.clone();
            thread::spawn(move || {
                let _ = std::io::copy(&mut from_server, &mut to_client);
                let _ = to_client.shutdown(Shutdown::Both);
            });
            thread::spawn(move || {
                let mut request = vec![0; 1 << 20];
                while let Ok(length @ 1..) = client.read(&mut request) {
                    let proxy_action = interceptor(&request[..length]);
                    if proxy_action != ProxyAction::Forward {
                        let _ = client.shutdown(Shutdown::Both);
                    }
                    if proxy_action == ProxyAction::DropRequest || server.write_all(&request[..length]).is_err() {
                        break;
                    }
                }
                let _ = server.shutdown(Shutdown::Write);
            });
        }
    });
    port
}

pub fn contains_text(request: &[u8], pattern: &str) -> bool {
    request.windows(pattern.len()).any(|part| part == pattern.as_bytes())
}

/// Returns a listener that accepts connections and never responds.
pub fn bind_unresponsive_listener() -> TcpListener {
    TcpListener::bind(("127.0.0.1", flashops::demo::local_server::allocate_port().unwrap())).unwrap()
}
