//! Sends batches to a receiver by OTLP/HTTP.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::write::GzEncoder;
use prost::Message;
use ureq::http::{Response, Uri};

use super::messages::{ExportRequest, ExportResponse, PartialSuccess, Status};
use crate::terminal::say;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_RESPONSE_BYTES: u64 = 4 << 20;
const RETRIED: [u16; 4] = [429, 502, 503, 504];

/// An empty variable counts as none.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// `key=value,key=value`, with percent escapes. An error leaves out the text, which may be a secret.
pub fn pairs(text: &str, name: &str) -> Result<Vec<(String, String)>> {
    let pair = |entry: &str| {
        let (key, value) = entry
            .split_once('=')
            .with_context(|| format!("{name} must be like key=value,key=value"))?;
        Ok((
            key.trim().to_owned(),
            percent_encoding::percent_decode_str(value.trim()).decode_utf8_lossy().into_owned(),
        ))
    };
    text.split(',').filter(|it| !it.trim().is_empty()).map(pair).collect()
}

pub struct Endpoint {
    agent: ureq::Agent,
    url: Uri,
    headers: Vec<(String, String)>,
    is_json: bool,
    compresses: bool,
    /// For each batch, with its retries.
    timeout: Duration,
    pub rejected: u64,
}

fn url_of(given: Option<&str>) -> Result<Uri> {
    let with_path = |base: &str| format!("{}/v1/traces", base.trim_end_matches('/'));
    let url = match given.map(str::trim) {
        Some(given) if given.parse().is_ok_and(|it: Uri| it.path().len() > 1) => given.to_owned(),
        Some(given) => with_path(given),
        None => (variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .or_else(|| Some(with_path(&variable("OTEL_EXPORTER_OTLP_ENDPOINT")?))))
        .context(
            "say where to export to, with -o FILE, --endpoint URL or OTEL_EXPORTER_OTLP_ENDPOINT",
        )?,
    };
    let url = url.parse().ok().filter(|it: &Uri| matches!(it.scheme_str(), Some("http" | "https")));
    let url = url.context("write the endpoint like http://localhost:4318")?;
    ensure!(
        cfg!(feature = "https") || url.scheme_str() == Some("http"),
        "this solco has no TLS: install it with `--features https`, or export to a collector nearby"
    );
    Ok(url)
}

#[cfg(feature = "https")]
fn tls() -> Result<ureq::tls::TlsConfig> {
    use ureq::tls::{ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

    let read = |name| {
        setting(name)
            .map(|path| std::fs::read(&path).with_context(|| format!("cannot read {path:?}")))
            .transpose()
    };
    let certificates = |pem: &[u8]| -> Vec<_> {
        parse_pem(pem)
            .filter_map(
                |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None },
            )
            .collect()
    };
    let mut config = TlsConfig::builder();
    if let Some(pem) = read("CERTIFICATE")? {
        config = config.root_certs(RootCerts::new_with_certs(&certificates(&pem)));
    }
    if let Some((chain, key)) = read("CLIENT_CERTIFICATE")?.zip(read("CLIENT_KEY")?) {
        config = config.client_cert(Some(ClientCert::new_with_certs(
            &certificates(&chain),
            PrivateKey::from_pem(&key)?,
        )));
    }
    Ok(config.build())
}

fn retry_after(response: &Response<ureq::Body>) -> Option<Duration> {
    let text = response.headers().get("retry-after")?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

impl Endpoint {
    /// `given` goes before the variables.
    pub fn new(given: Option<&str>) -> Result<Self> {
        let is_json = match setting("PROTOCOL").map(|it| it.to_lowercase()).as_deref() {
            None | Some("http/protobuf") => false,
            Some("http/json") => true,
            Some(other) => bail!(
                "OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}, but solco speaks only http/protobuf and http/json, usually on port 4318"
            ),
        };
        let compresses = match setting("COMPRESSION").map(|it| it.to_lowercase()).as_deref() {
            None | Some("none") => false,
            Some("gzip") => true,
            Some(other) => {
                bail!("OTEL_EXPORTER_OTLP_COMPRESSION is {other:?}, but must be gzip or none")
            }
        };
        let millis = setting("TIMEOUT").map_or(Ok(10_000), |it| it.parse::<u32>());
        let millis = millis
            .map_err(|_| anyhow!("OTEL_EXPORTER_OTLP_TIMEOUT must be a number of milliseconds"))?;
        // A redirect would take the headers' secrets along.
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        #[cfg(feature = "https")]
        let config = config.tls_config(tls()?);
        Ok(Self {
            agent: config.user_agent(concat!("solco/", env!("CARGO_PKG_VERSION"))).build().into(),
            url: url_of(given)?,
            headers: pairs(&setting("HEADERS").unwrap_or_default(), "OTEL_EXPORTER_OTLP_HEADERS")?,
            is_json,
            compresses,
            timeout: Duration::from_millis(if millis == 0 { u32::MAX } else { millis }.into()),
            rejected: 0,
        })
    }

    /// Without any password.
    pub fn title(&self) -> String {
        let authority = self.url.authority().map_or("", |it| it.as_str());
        format!("{}{}", authority.rsplit('@').next().unwrap_or_default(), self.url.path())
    }

    fn post(&self, body: &[u8], timeout: Duration) -> Result<Response<ureq::Body>, ureq::Error> {
        let request = self.agent.post(&self.url).config().timeout_global(Some(timeout)).build();
        let request =
            self.headers.iter().fold(request, |request, (key, value)| request.header(key, value));
        let request =
            if self.compresses { request.header("content-encoding", "gzip") } else { request };
        request
            .content_type(if self.is_json { "application/json" } else { "application/x-protobuf" })
            .send(body)
    }

    /// A batch that is taken only in part must not be sent again.
    fn note_success(&mut self, body: &[u8]) {
        let PartialSuccess { rejected_spans, error_message } =
            match serde_json::from_slice::<serde_json::Value>(body) {
                Ok(json) => {
                    let (count, message) = (
                        &json["partialSuccess"]["rejectedSpans"],
                        &json["partialSuccess"]["errorMessage"],
                    );
                    let rejected_spans =
                        count.as_i64().or_else(|| count.as_str()?.parse().ok()).unwrap_or(0);
                    PartialSuccess {
                        rejected_spans,
                        error_message: message.as_str().unwrap_or_default().to_owned(),
                    }
                }
                Err(_) => ExportResponse::decode(body).unwrap_or_default().partial_success,
            };
        self.rejected = self.rejected.saturating_add(rejected_spans.max(0) as u64);
        if !error_message.is_empty() {
            say(format_args!("warning: the receiver says: {error_message}"));
        }
    }

    pub fn send(&mut self, batch: &ExportRequest) -> Result<()> {
        let mut body =
            if self.is_json { serde_json::to_vec(batch)? } else { batch.encode_to_vec() };
        if self.compresses {
            let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&body)?;
            body = gzip.finish()?;
        }
        let (start, mut backoff) = (Instant::now(), FIRST_PAUSE);
        loop {
            let (why, asked) = match self.post(&body, self.timeout.saturating_sub(start.elapsed()))
            {
                Err(
                    error @ (ureq::Error::Io(_)
                    | ureq::Error::ConnectionFailed
                    | ureq::Error::Timeout(_)),
                ) => (error.to_string(), None),
                Err(error) => bail!("cannot send to {}: {error}", self.title()),
                Ok(mut response) => {
                    let answer = response
                        .body_mut()
                        .with_config()
                        .limit(MAX_RESPONSE_BYTES)
                        .read_to_vec()
                        .unwrap_or_default();
                    if response.status().is_success() {
                        self.note_success(&answer);
                        return Ok(());
                    }
                    let message = Status::decode(&*answer).map_or_else(
                        |_| String::from_utf8_lossy(&answer).into_owned(),
                        |it| it.message,
                    );
                    let why = format!(
                        "it answered {} {}",
                        response.status(),
                        message.chars().take(300).collect::<String>()
                    );
                    ensure!(
                        RETRIED.contains(&response.status().as_u16()),
                        "cannot send to {}: {}",
                        self.title(),
                        why.trim()
                    );
                    (why, retry_after(&response))
                }
            };
            let jitter = (RandomState::new().hash_one(start) % 400) as f64 / 1000.0;
            let pause = asked.unwrap_or_default().max(backoff.mul_f64(0.8 + jitter));
            ensure!(
                start.elapsed().saturating_add(pause) < self.timeout,
                "cannot send to {} within {:?}, which OTEL_EXPORTER_OTLP_TIMEOUT sets: {}",
                self.title(),
                self.timeout,
                why.trim()
            );
            std::thread::sleep(pause);
            backoff = (2 * backoff).min(Duration::from_secs(5));
        }
    }
}
