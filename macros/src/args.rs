//! The attribute's input: `crate = path, category, "name", arguments; options`, all optional.

use proc_macro2::{TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{Expr, LitStr, Path, Token, parse_quote};

use crate::shape;

pub(crate) struct Arguments {
    /// Where the generated code finds solco.
    pub solco: Path,
    pub category: Option<Expr>,
    pub name: Option<LitStr>,
    /// The arguments and options, for the event macro to parse.
    pub rest: TokenStream,
}

impl Parse for Arguments {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let solco = crate_path(input)?;
        let category =
            (!input.is_empty() && !input.peek(Token![;])).then(|| input.parse()).transpose()?;
        if let Some(Expr::Assign(argument)) = &category {
            let message = "the category comes first: `#[solco::trace(\"category\", key = value)]`";
            return Err(syn::Error::new_spanned(argument, message));
        }
        input.parse::<Option<Token![,]>>()?;
        let name =
            (input.peek(LitStr) && !input.peek2(Token![=])).then(|| input.parse()).transpose()?;
        input.parse::<Option<Token![,]>>()?;
        let rest = input.parse()?;
        if let Some(option) = find_option(&rest, &["crate"]) {
            let message = "`crate` comes first: `#[solco::trace(crate = path, \"category\")]`";
            return Err(syn::Error::new_spanned(option, message));
        }
        Ok(Self { solco, category, name, rest })
    }
}

/// It comes first, because after the category `crate = ..` is an argument like any other.
fn crate_path(input: ParseStream<'_>) -> syn::Result<Path> {
    if !(input.peek(Token![crate]) && input.peek2(Token![=])) {
        return Ok(parse_quote!(::solco));
    }
    input.parse::<Token![crate]>()?;
    input.parse::<Token![=]>()?;
    if input.peek(LitStr) {
        return Err(input.error("write the path without quotes"));
    }
    let path = input.call(Path::parse_mod_style)?;
    if !input.is_empty() && !input.peek(Token![;]) {
        input.parse::<Token![,]>()?;
    }
    Ok(path)
}

/// The first option in `rest` that has one of these names.
pub(crate) fn find_option(rest: &TokenStream, names: &[&str]) -> Option<TokenTree> {
    let is = |it: &TokenTree, mark| matches!(it, TokenTree::Punct(it) if it.as_char() == mark);
    let options: Vec<_> = rest.clone().into_iter().skip_while(|it| !is(it, ';')).collect();
    let is_named = |it: &TokenTree| names.iter().any(|name| shape::is_word(it, name));
    options.windows(2).find(|pair| is_named(&pair[0]) && is(&pair[1], '=')).map(|it| it[0].clone())
}
