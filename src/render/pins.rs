//! What `pin` found, as a table.

use super::escape;
use super::table::Table;
use crate::model::image::{NamedImage, Pin, PinState, Pins};
use crate::model::words;

pub fn text(pins: &Pins) -> String {
    format!("{}{} {}", table(pins).text(), escape::line(&pins.file), verdict(pins))
}

pub fn markdown(pins: &Pins) -> String {
    format!("{} {}\n\n{}", escape::code(&pins.file), verdict(pins), table(pins).markdown())
}

fn verdict(pins: &Pins) -> &'static str {
    match (pins.written, pins.changed) {
        (true, _) => "was written.",
        (false, true) if pins.pools.iter().any(|pin| pin.unsoaked.is_some()) => {
            "was not written: a release has not soaked."
        }
        (false, true) => "is out of date; `poolwright pin` updates it.",
        (false, false) if pins.pools.is_empty() => "has nothing to pin: amiId or image.update decides these pools.",
        (false, false) => "is up to date.",
    }
}

fn table(pins: &Pins) -> Table {
    Table {
        heading: vec!["pool", "state", "image", "was", "from", "waits"],
        rows: pins.pools.iter().map(row).collect(),
    }
}

fn row(pin: &Pin) -> Vec<String> {
    let state = match pin.state {
        PinState::Current => "current",
        PinState::Added => "new entry",
        PinState::Newer => "newer image",
        PinState::Promoted => "promoted",
        PinState::Stale => "settings changed",
        PinState::Removed => "unused entry",
    };
    let cell = |image: Option<&NamedImage>| image.map(ToString::to_string).unwrap_or_default();
    let was = pin.before.as_ref().filter(|_| pin.before != pin.after);
    let from = pin.from.as_ref().map(|from| format!("{}: {}", from.cluster, from.pools.join(", "))).unwrap_or_default();
    let waits = pin.unsoaked.as_ref().map(|it| words::span(it.seconds_left)).unwrap_or_default();
    vec![pin.pool.clone(), state.to_owned(), cell(pin.after.as_ref()), cell(was), from, waits]
}
