//! Carries a [`TraceContext`] through HTTP and gRPC, for axum, hyper and tonic.
//!
//! ```
//! use tower_layer::Layer;
//!
//! fn traced<S, C>(service: S, client: C) -> (solco::tower::Server<S>, solco::tower::Client<C>) {
//!     (solco::tower::server().layer(service), solco::tower::client().layer(client))
//! }
//! ```
//!
//! Both record in the category `http`. They leave out the URL's query, which often has secrets. A slice ends with the
//! response's headers, so a body that is streamed lies outside it.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{HeaderMap, HeaderValue, Request, Response};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::event::context::ambient;
use crate::record::traces::Trace;
use crate::{ParseTraceContextError, Span, TraceContext, Traced, trace_span, trace_task};

const CATEGORY: &str = "http";
const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";

// That of the request that this thread is serving.
thread_local!(static STATE: Cell<Vec<HeaderValue>> = const { Cell::new(Vec::new()) });

/// For a server: each request is a task `request`, whose parent is the caller in its `traceparent`.
///
/// A request with a malformed header is traced all the same, and has the cause as its argument `bad_traceparent`.
///
/// ```
/// let layer: solco::tower::ServerLayer = solco::tower::server();
/// ```
pub fn server() -> ServerLayer {
    ServerLayer
}

/// For a client: each request is a span `call`, and gets a `traceparent` unless it has one.
///
/// ```
/// let layer: solco::tower::ClientLayer = solco::tower::client();
/// ```
pub fn client() -> ClientLayer {
    ClientLayer
}

/// What [`server`] gives.
///
/// ```
/// let layer: solco::tower::ServerLayer = solco::tower::server();
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ServerLayer;

/// What [`client`] gives.
///
/// ```
/// let layer: solco::tower::ClientLayer = solco::tower::client();
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ClientLayer;

/// A service in a [`ServerLayer`].
///
/// ```
/// struct App<Router>(solco::tower::Server<Router>);
/// ```
#[derive(Clone, Debug)]
pub struct Server<S>(S);

/// A service in a [`ClientLayer`].
///
/// ```
/// struct Backend<Channel>(solco::tower::Client<Channel>);
/// ```
#[derive(Clone, Debug)]
pub struct Client<S>(S);

impl<S> Layer<S> for ServerLayer {
    type Service = Server<S>;

    fn layer(&self, inner: S) -> Server<S> {
        Server(inner)
    }
}

impl<S> Layer<S> for ClientLayer {
    type Service = Client<S>;

    fn layer(&self, inner: S) -> Client<S> {
        Client(inner)
    }
}

fn caller_in(headers: &HeaderMap) -> Result<Option<TraceContext>, ParseTraceContextError> {
    let mut all = headers.get_all(TRACEPARENT).iter();
    match (all.next(), all.next()) {
        (_, Some(_)) => Err(ParseTraceContextError::REPEATED),
        (header, None) => {
            header.map(|it| String::from_utf8_lossy(it.as_bytes()).parse()).transpose()
        }
    }
}

/// What the calls that a request makes must pass on, even while nothing is recorded.
#[derive(Debug)]
struct Served {
    trace: Trace,
    state: Vec<HeaderValue>,
}

impl Served {
    fn around<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Swapped<'a>(&'a mut Vec<HeaderValue>);
        impl Swapped<'_> {
            fn swap(&mut self) {
                _ = STATE.try_with(|state| state.swap(Cell::from_mut(self.0)));
            }
        }
        impl Drop for Swapped<'_> {
            fn drop(&mut self) {
                self.swap();
            }
        }
        let mut swapped = Swapped(&mut self.state);
        swapped.swap();
        ambient::serve(self.trace, work)
    }
}

pin_project! {
    /// The future of a [`Server`].
    ///
    /// ```
    /// type Answer<F> = solco::tower::Serving<F>;
    /// ```
    #[derive(Debug)]
    pub struct Serving<F> {
        #[pin]
        future: Traced<F>,
        served: Served,
    }
}

impl<F: Future> Future for Serving<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.served.around(|| this.future.poll(context))
    }
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for Server<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Serving<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (method, path, found) =
            (request.method().as_str(), request.uri().path(), caller_in(request.headers()));
        let caller = found.ok().flatten();
        // Without a valid parent, the state is to be dropped too.
        let state = request
            .headers()
            .get_all(TRACESTATE)
            .iter()
            .filter(|_| caller.is_some())
            .cloned()
            .collect();
        let caller = caller.unwrap_or_else(TraceContext::root);
        let task = match found {
            Ok(_) => trace_task!(CATEGORY, "request", method, path; parent = caller),
            Err(error) => {
                trace_task!(CATEGORY, "request", method, path, bad_traceparent = %error; parent = caller)
            }
        };
        let mut served = Served { trace: caller.trace(), state };
        Serving { future: task.wrap(served.around(|| self.0.call(request))), served }
    }
}

pin_project! {
    /// The future of a [`Client`].
    ///
    /// ```
    /// type Answer<F> = solco::tower::Calling<F>;
    /// ```
    #[derive(Debug)]
    pub struct Calling<F> {
        #[pin]
        future: F,
        span: Span,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for Calling<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let result = ready!(this.future.poll(context));
        std::mem::replace(this.span, Span::none())
            .arg("status", result.as_ref().ok().map(|it| it.status().as_u16()));
        Poll::Ready(result)
    }
}

impl<S: Service<Request<B>, Response = Response<R>>, B, R> Service<Request<B>> for Client<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Calling<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let (context, given) =
            (TraceContext::current(), caller_in(request.headers()).ok().flatten());
        let header = given.unwrap_or(context).header();
        let (method, host, path) =
            (request.method().as_str(), request.uri().host(), request.uri().path());
        let span = trace_span!(
            CATEGORY,
            "call",
            method,
            host,
            path,
            "solco.sent_traceparent" = header.as_str()
        );
        if !request.headers().contains_key(TRACEPARENT) {
            // Without the span, formatting notes which slice the header stands for.
            let text = if span.is_recording() { header.as_str() } else { &context.to_string() };
            request.headers_mut().extend(
                HeaderValue::from_str(text)
                    .ok()
                    .map(|it| (http::HeaderName::from_static(TRACEPARENT), it)),
            );
            let state = STATE.try_with(Cell::take).unwrap_or_default();
            if !request.headers().contains_key(TRACESTATE) {
                state
                    .iter()
                    .for_each(|value| _ = request.headers_mut().append(TRACESTATE, value.clone()));
            }
            _ = STATE.try_with(|cell| cell.set(state));
        }
        Calling { future: self.0.call(request), span }
    }
}
