//! An OTLP receiver on a free loopback port: HTTP with JSON or protobuf, and gRPC. It appends each request to a file as
//! one line of OTLP/JSON before it answers, so whatever was acknowledged survives a crash.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use tokio::sync::oneshot;

use crate::failure::typed;

const BODY_LIMIT: usize = 64 << 20;

pub struct Receiver {
    pub address: SocketAddr,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<io::Result<()>>,
    export: Arc<Export>,
}

struct Export {
    file: Mutex<File>,
    /// Why the first batch that could not be kept was lost.
    loss: Mutex<Option<String>>,
}

/// From a request's protobuf to its JSON. `None` for a signal that is acknowledged and dropped.
type Decode = Option<fn(&[u8]) -> Result<Vec<u8>, String>>;

const SIGNALS: [(&str, &str, Decode); 3] = [
    ("traces", "trace.v1.TraceService", Some(to_json::<ExportTraceServiceRequest>)),
    ("logs", "logs.v1.LogsService", Some(to_json::<ExportLogsServiceRequest>)),
    ("metrics", "metrics.v1.MetricsService", None),
];

fn to_json<M: Message + Default + serde::Serialize>(protobuf: &[u8]) -> Result<Vec<u8>, String> {
    serde_json::to_vec(&M::decode(protobuf).map_err(|error| error.to_string())?).map_err(|error| error.to_string())
}

impl Receiver {
    pub fn start(file: File) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let (address, export) =
            (listener.local_addr()?, Arc::new(Export { file: file.into(), loss: Mutex::default() }));
        let routes = SIGNALS.into_iter().fold(Router::new(), |router, (signal, service, decode)| {
            let handler = post(move |State(export), request| receive(export, request, decode));
            router
                .route(&format!("/v1/{signal}"), handler.clone())
                .route(&format!("/opentelemetry.proto.collector.{service}/Export"), handler)
        });
        let (router, (stop, stopped)) = (routes.with_state(export.clone()), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = async move {
            let serving = axum::serve(tokio::net::TcpListener::from_std(listener)?, router).into_future();
            tokio::select! { ended = serving => ended, _ = stopped => Ok(()) }
        };
        Ok(Self { address, stop, thread: std::thread::spawn(move || runtime.block_on(serve)), export })
    }

    /// Stops listening, and fails if some batch was lost.
    pub fn finish(self) -> io::Result<()> {
        drop(self.stop);
        self.thread.join().map_err(|_| io::Error::other("the receiver failed"))??;
        let loss = self.export.loss.lock().map_or(None, |mut loss| loss.take());
        loss.map_or(Ok(()), |cause| Err(io::Error::other(format!("a batch of telemetry was lost: {cause}"))))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Json,
    Protobuf,
    Grpc,
}

/// The HTTP status, the gRPC code and the cause.
type Rejection = (StatusCode, i32, String);

fn invalid(cause: impl ToString) -> Rejection {
    (StatusCode::BAD_REQUEST, 3, cause.to_string())
}

fn too_large() -> Rejection {
    (StatusCode::PAYLOAD_TOO_LARGE, 8, "a batch may be 64 MiB at most, once decompressed".into())
}

async fn receive(export: Arc<Export>, request: Request, decode: Decode) -> Response {
    let transport = match request.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default() {
        media if media.starts_with(b"application/grpc") => Transport::Grpc,
        media if media.starts_with(b"application/json") => Transport::Json,
        media if media.starts_with(b"application/x-protobuf") => Transport::Protobuf,
        // A web page can post no other type to this port without asking first.
        _ => return StatusCode::UNSUPPORTED_MEDIA_TYPE.into_response(),
    };
    let outcome = match (axum::body::to_bytes(request.into_body(), BODY_LIMIT).await, decode) {
        (_, None) => Ok(()),
        (Err(_), _) => Err(too_large()),
        (Ok(body), Some(decode)) => line(&body, transport, decode).and_then(|line| export.append(&line)),
    };
    if let (Err((.., cause)), Ok(mut loss)) = (&outcome, export.loss.lock()) {
        loss.get_or_insert_with(|| cause.clone());
    }
    reply(transport, outcome)
}

fn line(body: &[u8], transport: Transport, decode: fn(&[u8]) -> Result<Vec<u8>, String>) -> Result<Vec<u8>, Rejection> {
    // A gRPC message follows a flag and its length.
    let mut message =
        if transport == Transport::Grpc { body.get(5..).ok_or_else(|| invalid("there is no message"))? } else { body };
    let mut unpacked = Vec::new();
    if message.starts_with(&[0x1f, 0x8b]) {
        if flate2::bufread::MultiGzDecoder::new(message)
            .take(BODY_LIMIT as u64 + 1)
            .read_to_end(&mut unpacked)
            .map_err(invalid)?
            > BODY_LIMIT
        {
            return Err(too_large());
        }
        message = &unpacked;
    }
    let mut json = match transport {
        _ if message.is_empty() => return Ok(Vec::new()),
        Transport::Json => {
            serde_json::from_slice::<std::collections::BTreeMap<String, serde::de::IgnoredAny>>(message)
                .map_err(|_| invalid("the body is not a JSON object"))?;
            // In valid JSON a raw line break can only be white space.
            message.iter().copied().filter(|byte| !matches!(byte, b'\n' | b'\r')).collect()
        }
        _ => decode(message).map_err(invalid)?,
    };
    json.push(b'\n');
    Ok(json)
}

impl Export {
    fn append(&self, line: &[u8]) -> Result<(), Rejection> {
        let written = self
            .file
            .lock()
            .map_err(|error| error.to_string())
            .and_then(|mut file| file.write_all(line).map_err(|error| error.to_string()));
        written.map_err(|cause| (StatusCode::SERVICE_UNAVAILABLE, 14, cause))
    }
}

/// `google.rpc.Status`.
#[derive(Message, serde::Serialize)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

fn reply(transport: Transport, outcome: Result<(), Rejection>) -> Response {
    let (http, code, message) = outcome.err().unwrap_or((StatusCode::OK, 0, String::new()));
    let status = Status { code, message };
    match transport {
        Transport::Json if code == 0 => typed("application/json", "{}"),
        Transport::Json => {
            (http, typed("application/json", serde_json::to_vec(&status).unwrap_or_default())).into_response()
        }
        // With no code and no message this is empty, as a success is.
        Transport::Protobuf => (http, typed("application/x-protobuf", status.encode_to_vec())).into_response(),
        Transport::Grpc => {
            let mut trailers = HeaderMap::from_iter([(header::HeaderName::from_static("grpc-status"), code.into())]);
            trailers.extend(
                HeaderValue::from_str(&status.message)
                    .ok()
                    .map(|message| (header::HeaderName::from_static("grpc-message"), message)),
            );
            let empty_message = Full::new(Bytes::from_static(if code == 0 { &[0; 5] } else { &[] }));
            typed("application/grpc", Body::new(empty_message.with_trailers(async { Some(Ok(trailers)) })))
        }
    }
}
