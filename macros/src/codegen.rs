//! Puts the event macro into the function's body.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Expr, ItemFn, LitStr, Path, ReturnType, Stmt, Type, parse_quote};

use crate::args::{Arguments, find_option};
use crate::shape::{self, Returns};

/// The input of the event macros.
struct Event {
    solco: Path,
    category: TokenStream,
    name: LitStr,
    rest: TokenStream,
}

impl Event {
    fn task(&self) -> TokenStream {
        let Self { solco, category, name, rest } = self;
        quote!(#solco::trace_task!(#category, #name, #rest))
    }

    /// The task, if its category is on. Wrapping then costs an allocation.
    fn optional_task(&self) -> TokenStream {
        let (solco, category, task) = (&self.solco, &self.category, self.task());
        quote! {
            if #solco::trace_enabled!(#category) {
                ::core::option::Option::Some(#task)
            } else {
                ::core::option::Option::None
            }
        }
    }

    fn scope(&self) -> TokenStream {
        let Self { solco, category, name, rest } = self;
        quote!(#solco::trace_scope!(#category, #name, #rest))
    }

    /// For building a future. The arguments are the task's, and are evaluated only once.
    fn bare_scope(&self) -> TokenStream {
        let Self { solco, category, name, .. } = self;
        quote!(#solco::trace_scope!(#category, #name))
    }

    fn has_task_options(&self) -> bool {
        find_option(&self.rest, &["polls", "wakes", "track"]).is_some()
    }
}

pub(crate) fn instrument(arguments: Arguments, mut function: ItemFn) -> syn::Result<TokenStream> {
    let signature = &function.sig;
    if let Some(keyword) = &signature.constness {
        return Err(syn::Error::new_spanned(keyword, "a `const fn` cannot be traced"));
    }
    let Arguments { solco, category, name, rest } = arguments;
    let category = category.map_or(quote!(::core::module_path!()), |it| it.into_token_stream());
    let own_name = || LitStr::new(&signature.ident.unraw().to_string(), signature.ident.span());
    let event = Event { solco, category, name: name.unwrap_or_else(own_name), rest };

    let body = std::mem::take(&mut function.block.stmts);
    let body = if signature.asyncness.is_some() {
        let (hint, task) = (return_type_hint(&signature.output), event.task());
        // A borrowing block would need the parameters to be `Sync` for the future to be `Send`.
        quote!(#task.wrap(async move { #hint #(#body)* }).await)
    } else {
        plain_body(&event, &function, body)
    };
    function.block.stmts = parse_quote!(#body);
    Ok(function.into_token_stream())
}

fn plain_body(event: &Event, function: &ItemFn, mut body: Vec<Stmt>) -> TokenStream {
    let (solco, output) = (&event.solco, &function.sig.output);
    let [guard, task, future] =
        ["_scope", "task", "future"].map(|name| syn::Ident::new(name, Span::mixed_site()));
    let (returns, bare_scope) = (Returns::of(output), event.bare_scope());

    // Wrapping the block itself costs no allocation, and lets the tasks that it awaits nest.
    if let [before @ .., Stmt::Expr(last, None)] = &mut body[..]
        && (returns == Returns::Other || !shape::may_return(before))
        && let Some(block) = shape::async_block(last)
    {
        *block = match &*block {
            // Still an async block, which attributes such as `tracing::instrument` look for.
            Expr::Async(inner) if inner.capture.is_some() => {
                parse_quote!(async move { #task.wrap(#inner).await })
            }
            inner => parse_quote!(#task.wrap(#inner)),
        };
        let scope = (!before.is_empty()).then(|| quote!(let #guard = #bare_scope;));
        let new_task = event.task();
        return quote!(#scope let #task = #new_task; #(#body)*);
    }

    let (scope, optional_task) = (event.scope(), event.optional_task());
    // A closure catches early returns, but would hide the caller's location from the body.
    let tracks_caller = function.attrs.iter().any(|it| it.path().is_ident("track_caller"));
    let run = |result: TokenStream| match tracks_caller {
        true => quote!({ #(#body)* }),
        false => quote!(#solco::Task::__call(move || -> #result { #(#body)* })),
    };
    match (returns, output) {
        (Returns::OpaqueFuture, _) => {
            let run = run(quote!(_));
            quote! {
                let (#guard, #task) = (#bare_scope, #optional_task);
                let #future = #run;
                #solco::Task::__wrap_opaque(#task, #future)
            }
        }
        (Returns::MaybeBoxedFuture, ReturnType::Type(_, result)) => {
            let returned = quote!(#solco::Task::__returning::<#result>());
            let run = run(result.to_token_stream());
            let scope = if event.has_task_options() { &bare_scope } else { &scope };
            quote! {
                let (#guard, #task) = if #returned.can_wrap() {
                    (#bare_scope, #optional_task)
                } else {
                    (#scope, ::core::option::Option::None)
                };
                let #future: #result = #run;
                #returned.wrap(#task, #future)
            }
        }
        _ => quote!(let #guard = #scope; #(#body)*),
    }
}

/// Gives the async block the function's return type, which `?` and coercions need.
fn return_type_hint(output: &ReturnType) -> TokenStream {
    match output {
        ReturnType::Type(_, result) if !matches!(**result, Type::Never(_)) => {
            let result = without_impl(result.to_token_stream());
            quote! {
                if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#result> {
                    return never;
                }
            }
        }
        _ => TokenStream::new(),
    }
}

/// Replaces each `impl Trait`, which cannot be written in a body, with `_`.
fn without_impl(tokens: TokenStream) -> TokenStream {
    use syn::parse::{ParseStream, Parser};

    let replace = |input: ParseStream<'_>| {
        let mut result = TokenStream::new();
        while !input.is_empty() {
            if input.peek(syn::Token![impl]) {
                input.parse::<syn::TypeImplTrait>()?;
                result.extend(quote!(_));
            } else {
                result.extend([match input.parse()? {
                    TokenTree::Group(group) => {
                        proc_macro2::Group::new(group.delimiter(), without_impl(group.stream()))
                            .into()
                    }
                    token => token,
                }]);
            }
        }
        Ok(result)
    };
    replace.parse2(tokens).unwrap_or(quote!(_))
}
