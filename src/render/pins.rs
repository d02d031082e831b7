//! What `pin` found, as a table.

use super::escape;
use super::table::Table;
use crate::model::image::{NamedImage, Pin, PinState, Pins};

pub fn text(pins: &Pins) -> String {
    format!("{}{} {}", table(pins).text(), escape::line(&pins.file), verdict(pins))
}

pub fn markdown(pins: &Pins) -> String {
    format!("{} {}\n\n{}", escape::code(&pins.file), verdict(pins), table(pins).markdown())
}

fn verdict(pins: &Pins) -> &'static str {
    match (pins.written, pins.changed) {
        (true, _) => "was written.",
        (false, true) => "is out of date; `poolwright pin` updates it.",
        (false, false) if pins.pools.is_empty() => "has nothing to pin: amiId or image.update decides these pools.",
        (false, false) => "is up to date.",
    }
}

fn table(pins: &Pins) -> Table {
    Table { heading: vec!["pool", "state", "image", "was"], rows: pins.pools.iter().map(row).collect() }
}

fn row(pin: &Pin) -> Vec<String> {
    let state = match pin.state {
        PinState::Current => "current",
        PinState::Added => "new entry",
        PinState::Newer => "newer image",
        PinState::Stale => "settings changed",
        PinState::Removed => "unused entry",
    };
    let cell = |image: Option<&NamedImage>| image.map(ToString::to_string).unwrap_or_default();
    let was = pin.before.as_ref().filter(|_| pin.before != pin.after);
    vec![pin.pool.clone(), state.to_owned(), cell(pin.after.as_ref()), cell(was)]
}
