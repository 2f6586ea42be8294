//! Tells from a plain `fn`'s text whether it returns a future, and how.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    Expr, PathArguments, PathSegment, ReturnType, Stmt, Type, TypeImplTrait, TypeParamBound,
};

/// What a return type says of the value.
#[derive(PartialEq)]
pub(crate) enum Returns {
    /// `impl Future`, with no bound that a wrapper would lack.
    OpaqueFuture,
    /// A name that may stand for a boxed future. The compiler knows whether it does.
    MaybeBoxedFuture,
    Other,
}

impl Returns {
    pub fn of(output: &ReturnType) -> Self {
        let ReturnType::Type(_, result) = output else { return Self::Other };
        let mut result = &**result;
        while let Type::Group(syn::TypeGroup { elem, .. }) = result {
            result = elem;
        }
        let suggests_future =
            |it: &PathSegment| it.ident == "Pin" || it.ident.to_string().contains("Fut");
        match result {
            Type::ImplTrait(opaque) if is_only_a_future(opaque) => Self::OpaqueFuture,
            Type::Path(named)
                if named.path.segments.last().is_some_and(suggests_future)
                    && !any_token(result.to_token_stream(), &|token| is_word(token, "impl")) =>
            {
                Self::MaybeBoxedFuture
            }
            _ => Self::Other,
        }
    }
}

fn is_only_a_future(opaque: &TypeImplTrait) -> bool {
    let traits = opaque.bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => bound.path.segments.last(),
        _ => None,
    });
    let kept = ["Send", "Sync", "Unpin", "Sized", "UnwindSafe", "RefUnwindSafe"];
    let others: Vec<_> = traits.filter(|it| kept.iter().all(|name| it.ident != name)).collect();
    let [only] = others[..] else { return false };
    // futures 0.1 has a `Future` too, with an `Item`.
    only.ident == "Future"
        && (matches!(only.arguments, PathArguments::None)
            || only.arguments.to_token_stream().into_iter().any(|it| is_word(&it, "Output")))
}

/// The async block that `expression` is, or boxes. `#[async_trait]` makes such a body.
pub(crate) fn async_block(expression: &mut Expr) -> Option<&mut Expr> {
    if matches!(expression, Expr::Async(_)) {
        return Some(expression);
    }
    match expression {
        Expr::Group(syn::ExprGroup { expr, .. }) | Expr::Paren(syn::ExprParen { expr, .. }) => {
            async_block(expr)
        }
        Expr::Call(call) if call.args.len() == 1 && is_box_pin(&call.func) => {
            async_block(call.args.first_mut()?)
        }
        Expr::MethodCall(call) if call.method == "boxed" || call.method == "boxed_local" => {
            async_block(&mut call.receiver)
        }
        _ => None,
    }
}

fn is_box_pin(function: &Expr) -> bool {
    let Expr::Path(function) = function else { return false };
    let names: Vec<_> = function.path.segments.iter().map(|it| &it.ident).collect();
    matches!(names[..], [.., owner, name] if owner == "Box" && name == "pin")
}

/// Whether the statements hold a `return`, or a macro that could.
pub(crate) fn may_return(statements: &[Stmt]) -> bool {
    let is_suspect = |token: &TokenTree| {
        is_word(token, "return") || matches!(token, TokenTree::Punct(it) if it.as_char() == '!')
    };
    statements.iter().any(|statement| any_token(statement.to_token_stream(), &is_suspect))
}

pub(crate) fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(name) if name == word)
}

fn any_token(tokens: TokenStream, test: &dyn Fn(&TokenTree) -> bool) -> bool {
    tokens.into_iter().any(|token| match &token {
        TokenTree::Group(group) => any_token(group.stream(), test),
        _ => test(&token),
    })
}
