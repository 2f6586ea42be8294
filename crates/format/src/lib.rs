//! What solco's writer and its readers must agree on. It is not part of solco's API.
//!
//! | Module | Has |
//! |---|---|
//! | [`field`], [`proto`] | the numbers and the types that `tools/generate` makes from `protos/` |
//! | [`wire`] | the walker of protobuf fields |
//! | [`vocabulary`] | the names, keys and ids that solco writes in order to read them again |
//! | [`description`] | what a trace says about itself |
//! | [`code`] | places in a program, stacks as text, and what they tell |
//! | [`categories`] | the grammar of category filters |
//! | [`sampling`], [`missing_stages`] | what can be sampled, and the causes for which GPU stages are missing |
//! | [`stuck`], [`locks`] | the messages that tell what a process is inside |
//! | [`hash`] | the hash behind uuids |

pub mod categories;
pub mod code;
pub mod description;
#[allow(missing_docs)]
pub mod hash;
pub mod locks;
pub mod missing_stages;
pub mod sampling;
pub mod stuck;
pub mod vocabulary;
pub mod wire;

/// The number of each field, in a module for its message, and the values of its enums.
#[allow(missing_docs)]
pub mod field {
    include!("generated/field.rs");
}

/// Types for the packets that are too rare to be written or read by hand.
#[allow(missing_docs, clippy::all)]
pub mod proto {
    include!("generated/trace.rs");
    #[cfg(feature = "system")]
    include!("generated/system.rs");
}
