//! A plain HTTP client for the sale API, on one connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::TEST_TIMEOUT;

pub const JWT_SECRET: &str = "a test secret of more than thirty-two bytes";

pub fn sign_token(secret: &str, claims: &Value) -> String {
    let key = jsonwebtoken::EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Default::default(), claims, &key).unwrap()
}

pub fn build_bearer_header(mut claims: Value) -> String {
    claims["exp"] = json!(jsonwebtoken::get_current_timestamp() + 7200);
    format!("Authorization: Bearer {}\r\n", sign_token(JWT_SECRET, &claims))
}

pub fn build_buyer_header(buyer: &str) -> String {
    build_bearer_header(json!({ "sub": buyer }))
}

#[derive(Clone, Debug)]
pub struct HttpResponse {
    pub status_code: u16,
    pub head: String,
    pub body: String,
}

impl HttpResponse {
    /// Parses the body. Returns `Value::Null` if it is not JSON.
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Returns the status code and the `error` or `status` field, such as `202 queued` or `409 sold_out`.
    pub fn summarize(&self) -> String {
        let response = self.parse_json();
        format!(
            "{} {}",
            self.status_code,
            response["error"].as_str().or(response["status"].as_str()).unwrap_or_default()
        )
    }

    #[track_caller]
    pub fn claim_id(&self) -> String {
        self.parse_json()["claim"].as_str().unwrap_or_else(|| panic!("{self:?}")).into()
    }
}

pub struct ApiClient {
    pub port: u16,
    connection: Option<BufReader<TcpStream>>,
}

pub fn read_response(connection: &mut BufReader<TcpStream>) -> io::Result<HttpResponse> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if connection.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let head = head.to_lowercase();
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |length| length.parse().unwrap());
    let mut body = vec![0; length];
    connection.read_exact(&mut body)?;
    Ok(HttpResponse { status_code: head[9..12].parse().unwrap(), head, body: String::from_utf8(body).unwrap() })
}

impl ApiClient {
    pub fn new(port: u16) -> Self {
        Self { port, connection: None }
    }

    pub fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(2 * TEST_TIMEOUT))?;
        Ok(BufReader::new(stream))
    }

    /// Sends one request. `request` is a method and a path, and each line of `headers` ends with CRLF.
    pub fn try_send_request(&mut self, request: &str, headers: &str, body: &str) -> io::Result<HttpResponse> {
        let is_open = |connection: &BufReader<TcpStream>| {
            let peeked = rustix::net::recv(
                connection.get_ref(),
                &mut [0],
                rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT,
            );
            peeked.is_err_and(|error| error == rustix::io::Errno::AGAIN)
        };
        let mut connection = self.connection.take().filter(is_open).map_or_else(|| self.connect(), Ok)?;
        let text = format!("{request} HTTP/1.1\r\nHost: shop\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        connection.get_mut().write_all(text.as_bytes())?;
        let response = read_response(&mut connection)?;
        self.connection =
            (!response.head.contains("connection: close") && response.status_code != 413).then_some(connection);
        Ok(response)
    }

    #[track_caller]
    pub fn send_request(&mut self, request: &str, headers: &str, body: &str) -> HttpResponse {
        self.try_send_request(request, headers, body).unwrap()
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> HttpResponse {
        self.send_request(&format!("GET {path}"), "", "")
    }

    #[track_caller]
    pub fn send_claim(&mut self, buyer: &str, quantity: u32) -> HttpResponse {
        self.send_request(
            "POST /campaigns/s1/claims",
            &build_buyer_header(buyer),
            &json!({ "quantity": quantity }).to_string(),
        )
    }

    /// Claims one unit of `campaign`.
    #[track_caller]
    pub fn send_claim_to(&mut self, campaign: &str, buyer: &str) -> HttpResponse {
        self.send_request(&format!("POST /campaigns/{campaign}/claims"), &build_buyer_header(buyer), "")
    }

    /// Claims one unit, and returns the claim's id.
    #[track_caller]
    pub fn claim_one_unit(&mut self, buyer: &str) -> String {
        self.send_claim(buyer, 1).claim_id()
    }

    #[track_caller]
    pub fn get_claim_status(&mut self, buyer: &str, claim: &str, wait: &str) -> String {
        self.send_request(&format!("GET /campaigns/s1/claims/{claim}?wait={wait}"), &build_buyer_header(buyer), "")
            .summarize()
    }

    #[track_caller]
    pub fn cancel_claim(&mut self, buyer: &str, claim: &str) -> String {
        self.send_request(&format!("POST /campaigns/s1/claims/{claim}/cancel"), &build_buyer_header(buyer), "")
            .summarize()
    }

    #[track_caller]
    pub fn confirm_claim(&mut self, claim: &str) -> String {
        self.send_request(
            &format!("POST /campaigns/s1/claims/{claim}/confirm"),
            &build_bearer_header(json!({ "role": "service" })),
            "",
        )
        .summarize()
    }
}
