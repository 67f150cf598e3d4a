//! Mock HTTP servers for metrics pages and webhooks.

use std::sync::{Arc, Mutex};

use super::sql::RUNTIME;

/// Responds to every request with the current page, and records each JSON request body.
#[derive(Clone, Default)]
pub struct MockHttpServer {
    pub port: u16,
    page: Arc<Mutex<String>>,
    posts: Arc<Mutex<Vec<serde_json::Value>>>,
}

impl MockHttpServer {
    pub fn start(page: &str) -> Self {
        let mut server = Self::default();
        server.set_page(page);
        let shared = server.clone();
        let handle_request = move |body: String| async move {
            // A scrape has no JSON body, and is not recorded.
            shared.posts.lock().unwrap().extend(serde_json::from_str(&body).ok());
            shared.page.lock().unwrap().clone()
        };
        server.port = start_http_server(axum::Router::new().fallback(handle_request));
        server
    }

    pub fn set_page(&self, page: &str) {
        *self.page.lock().unwrap() = page.into();
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/page", self.port)
    }

    pub fn get_posts(&self) -> Vec<serde_json::Value> {
        self.posts.lock().unwrap().clone()
    }
}

pub fn create_http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Serves `routes` on a free port, and returns the port.
pub fn start_http_server(routes: axum::Router) -> u16 {
    let port = flashops::demo::local_server::allocate_port().unwrap();
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).unwrap();
    RUNTIME.spawn(async { axum::serve(listener, routes).await });
    port
}

/// A DingTalk robot. It rejects every request after its 20th, or while it is blocked, with errcode 130101.
#[derive(Clone, Default)]
pub struct MockDingTalk {
    port: u16,
    state: Arc<Mutex<RobotState>>,
}

#[derive(Default)]
struct RobotState {
    is_blocked: bool,
    request_count: usize,
    accepted_messages: Vec<String>,
}

impl MockDingTalk {
    pub fn start() -> Self {
        let state = Arc::<Mutex<RobotState>>::default();
        let shared_state = state.clone();
        let handle_request = move |body: String| async move {
            let mut state = shared_state.lock().unwrap();
            state.request_count += 1;
            if state.is_blocked || state.request_count > 20 {
                return r#"{"errcode":130101,"errmsg":"send too fast"}"#;
            }
            let body: serde_json::Value = serde_json::from_str(&body).unwrap();
            state.accepted_messages.push(body["text"]["content"].as_str().unwrap().into());
            r#"{"errcode":0,"errmsg":"ok"}"#
        };
        Self { port: start_http_server(axum::Router::new().fallback(handle_request)), state }
    }

    pub fn get_url(&self) -> String {
        format!("http://127.0.0.1:{}/robot/send", self.port)
    }

    pub fn set_blocked(&self, is_blocked: bool) {
        self.state.lock().unwrap().is_blocked = is_blocked;
    }

    pub fn get_request_count(&self) -> usize {
        self.state.lock().unwrap().request_count
    }

    /// Returns the lines of the accepted messages, in order.
    pub fn get_accepted_lines(&self) -> Vec<String> {
        self.state.lock().unwrap().accepted_messages.iter().flat_map(|text| text.lines()).map(String::from).collect()
    }
}
