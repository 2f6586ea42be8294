//! Which calls are explained.

use std::rc::Rc;

use anyhow::{Result, anyhow};
use solco_read::{Part, Slice};

use crate::filter::{Categories, CategoryOption};
use crate::request::{Request, parse_trace_id};

#[derive(clap::Args)]
#[group(id = "choice")]
pub struct Options {
    /// Explain the slowest call, instead of the average of all
    #[arg(short, long)]
    pub slowest: bool,
    /// Explain a call that is as slow as this percentile, such as 99
    #[arg(short, long, conflicts_with = "slowest", value_parser = percentile)]
    pub percentile: Option<f64>,
    /// Only the calls with this value of an argument. It may be repeated
    #[arg(short, long = "where", value_name = "KEY=VALUE", value_parser = pair)]
    wheres: Vec<(String, String)>,
    /// Only the calls of this trace, by its 32 hexadecimal digits or a whole `traceparent`
    #[arg(long, value_name = "ID", value_parser = parse_trace_id)]
    pub trace_id: Option<u128>,
    #[command(flatten)]
    categories: CategoryOption,
    /// Predict the call's length if the slices NAME took this share of their time. It may be repeated
    #[arg(long, value_name = "NAME=50%", value_parser = change)]
    what_if: Vec<(String, f64)>,
}

fn percentile(text: &str) -> Result<f64> {
    let number =
        text.trim().trim_start_matches(['p', 'P']).trim_end_matches('%').trim().parse().ok();
    number
        .filter(|it| (0.0..=100.0).contains(it))
        .ok_or(anyhow!("write a number from 0 to 100, like 99 or 99.9"))
}

fn pair(text: &str) -> Result<(String, String)> {
    let (key, value) =
        text.split_once('=').ok_or(anyhow!("write an argument and its value, like user=7"))?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

fn change(text: &str) -> Result<(String, f64)> {
    let parse = || {
        let (name, share) = text.rsplit_once('=')?;
        let percent: f64 = share.trim().strip_suffix('%')?.trim().parse().ok()?;
        (0.0..=100_000.0).contains(&percent).then(|| (name.trim().to_owned(), percent / 100.0))
    };
    parse().ok_or(anyhow!("write a name and the share of its time that is left, like 'query=50%'"))
}

#[derive(Default)]
pub struct Choice {
    pub name: String,
    pub categories: Categories,
    pub arguments: Vec<(String, String)>,
    pub request: Option<Rc<Request>>,
    /// For `solco open`: when the call begins.
    pub start: Option<u64>,
    /// Names, and what their times are multiplied by.
    pub what_if: Vec<(String, f64)>,
}

impl Options {
    pub fn choice(&self, name: &str, request: Option<Rc<Request>>) -> Result<Choice> {
        Ok(Choice {
            name: name.to_owned(),
            categories: self.categories.parse()?,
            arguments: self.wheres.clone(),
            request,
            start: None,
            what_if: self.what_if.clone(),
        })
    }
}

impl Choice {
    #[inline]
    pub fn is_of_request(&self, slice: &Slice) -> bool {
        self.request.as_ref().is_none_or(|request| request.has_slice(slice))
    }

    /// For a slice that has the name, and has ended.
    #[inline]
    pub fn has(&self, slice: &Slice) -> bool {
        let has = |(key, value): &(String, String)| {
            slice.argument(key).is_some_and(|it| it.to_string() == *value)
        };
        self.arguments.iter().all(has)
            && self.is_of_request(slice)
            && self.start.is_none_or(|start| start == slice.start())
    }
}
