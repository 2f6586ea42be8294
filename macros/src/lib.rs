//! The `#[solco::trace]` attribute. Use it through the `solco` crate's `attributes` feature.

mod args;
mod codegen;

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
/// A plain `fn` that returns a future is traced only while it builds that future.
#[proc_macro_attribute]
pub fn trace(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let expand = || codegen::instrument(syn::parse(arguments)?, syn::parse(item.clone())?);
    expand().map(TokenStream::from).unwrap_or_else(|error| {
        // The item stays, so that its callers do not add errors of their own.
        [error.into_compile_error().into(), item].into_iter().collect()
    })
}
