//! `solco_session`.

use super::CText;
use super::errors::{ErrorText, attempt};
use crate::{Error, Session, SessionBuilder, os};

fn start(
    categories: CText,
    error: Option<&mut ErrorText>,
    with_output: impl FnOnce(SessionBuilder) -> Result<SessionBuilder, Error>,
) -> Option<Box<Session>> {
    crate::linking::keep_in_program();
    attempt(error, || {
        let builder = with_output(SessionBuilder::from_env()?)?;
        categories
            .lossy()
            .into_iter()
            .fold(builder, SessionBuilder::categories)
            .start()
            .map(Box::new)
    })
}

#[unsafe(no_mangle)]
extern "C" fn solco_start(
    file: CText,
    categories: CText,
    error: Option<&mut ErrorText>,
) -> Option<Box<Session>> {
    start(categories, error, |builder| {
        Ok(file.bytes().map(os::path_from_bytes).into_iter().fold(builder, SessionBuilder::file))
    })
}

#[unsafe(no_mangle)]
extern "C" fn solco_start_flight_recorder(
    buffer: CText,
    bytes: usize,
    categories: CText,
    error: Option<&mut ErrorText>,
) -> Option<Box<Session>> {
    start(categories, error, |builder| {
        Ok(match buffer.bytes() {
            Some(path) => builder.shared_memory(os::path_from_bytes(path), bytes),
            None => builder.in_memory(bytes),
        })
    })
}

fn steer(
    session: Option<&Session>,
    error: Option<&mut ErrorText>,
    work: impl FnOnce(&Session) -> Result<(), Error>,
) -> bool {
    attempt(error, || session.map_or(Ok(()), work)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn solco_set_categories(
    session: Option<&Session>,
    categories: CText,
    error: Option<&mut ErrorText>,
) -> bool {
    steer(session, error, |session| session.set_categories(&categories.lossy().unwrap_or_default()))
}

#[unsafe(no_mangle)]
extern "C" fn solco_flush(session: Option<&Session>, error: Option<&mut ErrorText>) -> bool {
    steer(session, error, Session::flush)
}

#[unsafe(no_mangle)]
extern "C" fn solco_snapshot(
    session: Option<&Session>,
    file: CText,
    error: Option<&mut ErrorText>,
) -> bool {
    steer(session, error, |session| {
        let path = file
            .bytes()
            .ok_or_else(|| Error::setting("a snapshot needs a file, and the path is null"))?;
        session.snapshot(os::path_from_bytes(path))
    })
}

#[unsafe(no_mangle)]
extern "C" fn solco_finish(
    session: Option<Box<Session>>,
    events_lost: Option<&mut std::mem::MaybeUninit<u64>>,
    error: Option<&mut ErrorText>,
) -> bool {
    let mut lost = 0;
    let finish = || {
        let result = session.map(|session| session.finish()).transpose();
        let report = result.as_ref().map_or_else(Error::report, Option::as_ref);
        lost = report.map_or(0, |report| report.events_lost);
        // C gets no report, so this is its one chance to hear of anything else.
        report
            .filter(|it| !it.problems.is_empty() && result.is_ok())
            .into_iter()
            .for_each(os::warn);
        result
    };
    let has_finished = attempt(error, finish).is_some();
    events_lost.into_iter().for_each(|slot| _ = slot.write(lost));
    has_finished
}
