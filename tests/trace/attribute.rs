//! `#[solco::trace]`.

use std::fmt::Display;
use std::num::ParseIntError;
use std::sync::mpsc::{Receiver, channel};

use futures::executor::block_on;

use crate::record;
use crate::tasks::bars;

#[solco::trace]
fn bare(r#in: u32) -> u32 {
    r#in + 1
}

struct Parser(u32);

impl Parser {
    #[solco::trace("t", "renamed", text, base = self.0)]
    fn parse(&self, text: &str) -> Result<u32, ParseIntError> {
        Ok(bare(u32::from_str_radix(text, self.0)?))
    }

    #[solco::trace("t", length = text.len(); polls = false)]
    async fn method(
        &mut self,
        text: String,
    ) -> Result<impl Display + use<>, Box<dyn std::error::Error>> {
        self.0 = 16;
        Ok(generic(self.parse(&text)?).await)
    }
}

#[solco::trace("t")]
async fn generic<T: Display + 'static>(value: T) -> Box<dyn Display> {
    if value.to_string().is_empty() {
        return Box::new("nothing");
    }
    Box::new(value)
}

/// The parameter is `Send` but not `Sync`.
#[solco::trace("t")]
async fn stays_send(inbox: Receiver<u8>) -> bool {
    std::future::ready(()).await;
    inbox.try_recv().is_ok()
}

#[test]
fn functions_methods_and_async_ones() {
    let trace = record(|| {
        assert_eq!(block_on(Parser(10).method("ff".into())).unwrap().to_string(), "256");
        let future = stays_send(channel().1);
        assert!(!std::thread::spawn(|| block_on(future)).join().unwrap());
    });
    assert_eq!(bars(&trace), ["method", "  generic", "stays_send"]);
    assert_eq!(
        trace.tree_where(|it| ["renamed", "bare"].contains(&&*it.name)),
        ["renamed", "  bare"]
    );
    assert_eq!(trace.arguments("renamed"), ["base=16", "text=ff"]);
    assert!(trace.arguments("method").contains(&"length=2".to_owned()));
    assert_eq!(trace.one("bare").category, "trace::attribute");
}
