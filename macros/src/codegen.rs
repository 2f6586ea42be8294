//! Puts the event macro into the function's body.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{ItemFn, LitStr, ReturnType, Type};

use crate::args::Arguments;

pub(crate) fn instrument(arguments: Arguments, mut function: ItemFn) -> syn::Result<TokenStream> {
    let signature = &function.sig;
    if let Some(keyword) = &signature.constness {
        return Err(syn::Error::new_spanned(keyword, "a `const fn` cannot be traced"));
    }
    let Arguments { category, name, rest } = arguments;
    let category = category.map_or(quote!(::core::module_path!()), |it| it.into_token_stream());
    let own_name = || LitStr::new(&signature.ident.unraw().to_string(), signature.ident.span());
    let name = name.unwrap_or_else(own_name);
    let input = quote!(#category, #name, #rest);

    let body = &function.block.stmts;
    function.block.stmts = if signature.asyncness.is_some() {
        let hint = return_type_hint(&signature.output);
        // A borrowing block would need the parameters to be `Sync` for the future to be `Send`.
        syn::parse_quote!(::solco::trace_task!(#input).wrap(async move { #hint #(#body)* }).await)
    } else {
        let guard = quote_spanned!(Span::mixed_site()=> _scope);
        syn::parse_quote!(let #guard = ::solco::trace_scope!(#input); #(#body)*)
    };
    Ok(function.into_token_stream())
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
