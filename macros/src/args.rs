//! The attribute's input: `category, "name", arguments; options`, all optional.

use proc_macro2::TokenStream;
use syn::parse::{Parse, ParseStream};
use syn::{Expr, LitStr, Token};

pub(crate) struct Arguments {
    pub category: Option<Expr>,
    pub name: Option<LitStr>,
    /// The arguments and options, for the event macro to parse.
    pub rest: TokenStream,
}

impl Parse for Arguments {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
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
        Ok(Self { category, name, rest: input.parse()? })
    }
}
