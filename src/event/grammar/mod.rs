//! Turns a macro's input into a callsite and a chain of calls on [`Event`](super::builder::Event).
//!
//! The state is `(form, category) name [keys] [calls]`, followed by the input that is left. An
//! expression may be followed by `,` or `;`, and each needs a rule of its own.

mod key;
mod returned;

#[doc(hidden)]
#[macro_export]
macro_rules! __callsite {
    (@Deferred $($rest:tt)*) => { $crate::__callsite!(new_for_gpu, $($rest)*) };
    (@$form:ident $($rest:tt)*) => { $crate::__callsite!(new, $($rest)*) };
    ($new:ident, $category:expr, $name:expr, [$($key:expr),*]) => {{
        static __SOLCO_CALLSITE: $crate::__private::Callsite =
            $crate::__private::Callsite::$new($crate::__private::Metadata {
                category: $category,
                name: $name,
                keys: &[$($key),*],
                file: ::core::file!(),
                line: ::core::line!(),
                module: ::core::module_path!(),
            });
        &__SOLCO_CALLSITE
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __event {
    (@name $head:tt $name:literal $(, $($rest:tt)*)?) => {
        $crate::__event!(@body $head $name [] [] $($($rest)*)?)
    };
    (@name $head:tt $name:literal ; $($rest:tt)*) => {
        $crate::__event!(@body $head $name [] [] ; $($rest)*)
    };
    (@name $head:tt $name:expr $(, $($rest:tt)*)?) => {
        $crate::__event!(@body $head "" [] [.name(&$name)] $($($rest)*)?)
    };
    (@name $head:tt $name:expr ; $($rest:tt)*) => {
        $crate::__event!(@body $head "" [] [.name(&$name)] ; $($rest)*)
    };

    // A counter has one value where the others have arguments.
    (@body (Counter, $category:expr) $name:tt [] [$($call:tt)*] $value:expr $(,)? $(; $($options:tt)*)?) => {
        $crate::__event!(@key (Counter, $category) $name [] [$($call)* .sample(&$value)] ; $($($options)*)?)
    };
    (@body (Counter, $category:expr) $($rest:tt)*) => {
        ::core::compile_error!("expected `trace_counter!(category, name, value; options)`")
    };
    (@body $($state:tt)*) => {
        $crate::__event!(@key $($state)*)
    };

    (@key ($form:ident, $category:expr) $name:tt [$($key:expr,)*] [$($call:tt)*]
        $(; $($option:ident = $setting:expr),* $(,)?)?) => {{
        let callsite = $crate::__callsite!(@$form $category, $name, [$($key),*]);
        // In a statement of its own, so that no temporary can outlive it in an async block.
        let result = match callsite.enabled() {
            ::core::option::Option::Some(permit) => $crate::__private::Finish::finish(
                $crate::__private::Event::new($crate::__private::form::$form::new(), callsite, permit)
                    $($call)* $($(.$option(&$setting))*)?
            ),
            ::core::option::Option::None => $crate::__private::form::$form::off(callsite),
        };
        result
    }};
    (@key $head:tt $name:tt [$($keys:tt)*] $calls:tt $key:ident = $($rest:tt)+) => {
        $crate::__event!(@value $head $name [$($keys)* ::core::stringify!($key),] $calls $($rest)+)
    };
    (@key $head:tt $name:tt [$($keys:tt)*] $calls:tt $first:ident $(. $field:ident)+ = $($rest:tt)+) => {
        $crate::__event!(@value $head $name [$($keys)* $crate::__event!(@text $first $(.$field)+),] $calls $($rest)+)
    };
    // Before the rules for literals, which would stop the compiler at a `-` without a number.
    (@key $head:tt $name:tt $keys:tt $calls:tt - $($rest:tt)+) => {
        $crate::__event!(@shorthand $head $name $keys $calls argument - $($rest)+)
    };
    (@key $head:tt $name:tt [$($keys:tt)*] $calls:tt $key:literal = $($rest:tt)+) => {
        $crate::__event!(@value $head $name [$($keys)* $key,] $calls $($rest)+)
    };
    (@key $head:tt $name:tt $keys:tt $calls:tt ? $($rest:tt)+) => {
        $crate::__event!(@shorthand $head $name $keys $calls debug $($rest)+)
    };
    (@key $head:tt $name:tt $keys:tt $calls:tt % $($rest:tt)+) => {
        $crate::__event!(@shorthand $head $name $keys $calls display $($rest)+)
    };
    (@key $head:tt $name:tt $keys:tt $calls:tt $first:ident $($rest:tt)*) => {
        $crate::__event!(@shorthand $head $name $keys $calls argument $first $($rest)*)
    };
    (@key $head:tt $name:tt $keys:tt $calls:tt $first:tt as $($rest:tt)+) => {
        $crate::__event!(@shorthand $head $name $keys $calls argument $first as $($rest)+)
    };
    // A literal makes no key, and is more likely a message or a value that lacks one.
    (@key $head:tt $name:tt $keys:tt $calls:tt $first:literal $($rest:tt)*) => {
        $crate::__event!(@error $first $($rest)*)
    };
    (@key $head:tt $name:tt $keys:tt $calls:tt ; $($rest:tt)*) => {
        $crate::__event!(@error ; $($rest)*)
    };
    (@key $head:tt $name:tt $keys:tt $calls:tt $($rest:tt)*) => {
        $crate::__event!(@shorthand $head $name $keys $calls argument $($rest)*)
    };

    // A plain variable, the usual case, needs no work at compile time.
    (@shorthand $head:tt $name:tt [$($keys:tt)*] [$($call:tt)*] $method:ident $key:ident $(, $($rest:tt)*)?) => {
        $crate::__event!(@key $head $name [$($keys)* ::core::stringify!($key),] [$($call)* .argument($crate::__private::capture::$method(&$key).fields())] $($($rest)*)?)
    };
    (@shorthand $head:tt $name:tt [$($keys:tt)*] [$($call:tt)*] $method:ident $value:expr $(, $($rest:tt)*)?) => {
        $crate::__event!(@key $head $name [$($keys)* $crate::__event!(@text $value),] [$($call)* .argument($crate::__private::capture::$method(&$value).fields())] $($($rest)*)?)
    };
    (@shorthand $head:tt $name:tt [$($keys:tt)*] [$($call:tt)*] $method:ident $value:expr ; $($rest:tt)*) => {
        $crate::__event!(@key $head $name [$($keys)* $crate::__event!(@text $value),] [$($call)* .argument($crate::__private::capture::$method(&$value).fields())] ; $($rest)*)
    };
    (@shorthand $head:tt $name:tt $keys:tt $calls:tt $method:ident $($rest:tt)*) => {
        $crate::__event!(@error $($rest)*)
    };
    (@text $expression:expr) => {
        const {
            $crate::__private::Metadata::shorthand_key::<{ ::core::stringify!($expression).len() }>(
                ::core::stringify!($expression),
            )
        }
        .as_str()
    };
    (@error $($rest:tt)*) => {
        ::core::compile_error!(::core::concat!(
            "expected `key = value`, or `; option = value`, at `", ::core::stringify!($($rest)*), "`"
        ))
    };

    (@value $head:tt $name:tt $keys:tt $calls:tt ? $($rest:tt)+) => {
        $crate::__event!(@call $head $name $keys $calls debug $($rest)+)
    };
    (@value $head:tt $name:tt $keys:tt $calls:tt % $($rest:tt)+) => {
        $crate::__event!(@call $head $name $keys $calls display $($rest)+)
    };
    (@value $head:tt $name:tt $keys:tt $calls:tt $($rest:tt)+) => {
        $crate::__event!(@call $head $name $keys $calls argument $($rest)+)
    };

    (@call $head:tt $name:tt $keys:tt [$($call:tt)*] $method:ident $value:expr $(, $($rest:tt)*)?) => {
        $crate::__event!(@key $head $name $keys [$($call)* .argument($crate::__private::capture::$method(&$value).fields())] $($($rest)*)?)
    };
    (@call $head:tt $name:tt $keys:tt [$($call:tt)*] $method:ident $value:expr ; $($rest:tt)*) => {
        $crate::__event!(@key $head $name $keys [$($call)* .argument($crate::__private::capture::$method(&$value).fields())] ; $($rest)*)
    };
}
