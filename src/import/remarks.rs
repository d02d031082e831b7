//! Notes and to-dos: each is said once, with the pools that it applies to.

use std::collections::HashMap;

/// Up to this many pools are named even when they are all that the file has.
const ALWAYS_NAMED: usize = 3;

#[derive(Debug, Default)]
pub struct Remarks(Vec<Remark>);

#[derive(Debug)]
struct Remark {
    text: String,
    pool: Option<String>,
    /// What differs from pool to pool, such as a stack's name. It is shown beside the pool's name.
    detail: Option<String>,
}

impl Remarks {
    pub fn add(&mut self, text: String, detail: Option<String>) {
        self.0.push(Remark { text, pool: None, detail });
    }

    pub fn add_for(&mut self, pool: &str, text: &str) {
        self.0.push(Remark { text: text.to_owned(), pool: Some(pool.to_owned()), detail: None });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds what was said of a part, such as one disk.
    pub fn add_part(&mut self, subject: &str, part: Self) {
        self.0.extend(part.0.into_iter().map(|it| Remark { text: format!("{subject}: {}", it.text), ..it }));
    }

    pub fn add_pool(&mut self, name: &str, pool: Self) {
        self.0.extend(pool.0.into_iter().map(|it| Remark { pool: Some(name.to_owned()), ..it }));
    }

    /// In the order in which they were first said, for a file of this many `pools`.
    pub fn into_lines(self, pools: usize) -> Vec<String> {
        let (mut places, mut merged) = (HashMap::new(), Vec::<Vec<&Remark>>::new());
        for remark in &self.0 {
            let place = *places.entry((&remark.text, remark.pool.is_some())).or_insert(merged.len());
            match merged.get_mut(place) {
                Some(alike) => alike.push(remark),
                None => merged.push(vec![remark]),
            }
        }
        merged.iter().filter_map(|alike| line(alike, pools)).collect()
    }
}

fn line(alike: &[&Remark], pools: usize) -> Option<String> {
    let text = &alike.first()?.text;
    let named = |it: &&Remark| {
        let detail = it.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        Some(format!("{}{detail}", it.pool.as_ref()?))
    };
    let mut names: Vec<String> = alike.iter().filter_map(named).collect();
    names.dedup();
    let is_general = names.len() == pools && pools > ALWAYS_NAMED && alike.iter().all(|it| it.detail.is_none());
    Some(match names.as_slice() {
        [] => text.clone(),
        [name] => format!("pool {name}: {text}"),
        _ if is_general => format!("every pool: {text}"),
        _ => format!("pools {}: {text}", names.join(", ")),
    })
}
