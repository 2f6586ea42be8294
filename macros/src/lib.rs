//! The `#[solco::trace]` attribute. Use it through the `solco` crate's `attributes` feature.

mod args;
mod codegen;
mod shape;

use proc_macro::TokenStream;

/// Traces a function: a `fn` as with `trace_event!`, and an `async fn` as with `trace_task!`.
///
/// It takes the input of those macros. The name may be left out, and is then the function's.
/// So may the category, which is then the module's path. Arguments can use the parameters.
///
/// ```
/// #[solco::trace("codec")]
/// fn decode(block: &[u8]) {}
///
/// #[solco::trace("net", "fetch page", url, attempt = retries + 1; polls = false)]
/// async fn fetch(url: &str, retries: u32) {}
/// ```
///
/// A plain `fn` that returns a future is traced as a task too, as is a method under
/// `#[async_trait]`. The function must end in an async block, which may be boxed, or return
/// `impl Future`, `Pin<Box<dyn Future>>`, or an alias of that with `Fut` in its name. What it does
/// before it returns is a scope of the same name.
///
/// ```
/// use std::pin::Pin;
///
/// #[solco::trace("net", port)]
/// fn connect(port: u16) -> Pin<Box<dyn Future<Output = bool> + Send>> {
///     Box::pin(async move { port != 0 })
/// }
/// ```
///
/// A future of any other type, such as a struct, has no room for the task, so only the call is
/// traced. Wrap such a future with `trace_task!` where it is awaited.
///
/// The generated code refers to `::solco`. If solco is renamed, or is reached through another
/// crate, give its path as `crate = path`, before everything else.
///
/// ```
/// mod engine {
///     pub use solco as profiler;
/// }
///
/// #[engine::profiler::trace(crate = engine::profiler, "physics", bodies)]
/// fn step(bodies: usize) {}
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn trace(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let expand = || codegen::instrument(syn::parse(arguments)?, syn::parse(item.clone())?);
    expand().map(TokenStream::from).unwrap_or_else(|error| {
        // The item stays, so that its callers do not add errors of their own.
        [error.into_compile_error().into(), item].into_iter().collect()
    })
}
