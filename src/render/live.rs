//! `status --watch`: the lines that say where each pool and each node in hand stands. They carry no styles.

use super::escape::line;
use crate::model::status::{ClusterStatus, NodeStatus, PoolPhase, PoolStatus};
use crate::model::words;

const BAR: usize = 20;

/// From what a small screen keeps longest to what it gives up first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Cluster,
    BusyPool,
    Node,
    SettledPool,
}

/// One line, safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    rank: Rank,
    /// What it is about, in full and without change: the cluster, then the group, then the instance.
    key: String,
    /// What it is about, in words.
    subject: String,
    text: String,
    /// How many of a pool's nodes are current, and of how many.
    progress: Option<(usize, usize)>,
}

/// `trouble` says why the status is not fresh.
pub fn rows(status: &ClusterStatus, trouble: Option<&str>) -> Vec<Row> {
    let cluster = format!("{} ({})", status.cluster, status.region);
    let row = |rank, key: &str, subject: &str, text: &str| Row {
        rank,
        key: format!("{cluster} {key}"),
        subject: line(subject),
        text: line(text),
        progress: None,
    };
    let run = match &status.lease {
        Some(lease) => lease.holder.as_ref().map_or("no run is at work".to_owned(), |it| format!("{it} is at work")),
        None => "whether a run is at work is not known".to_owned(),
    };
    let notes = trouble.into_iter().chain(status.notices.iter().map(String::as_str)).map(|note| format!("; {note}"));
    let mut rows = vec![row(Rank::Cluster, "", &cluster, &(run + &notes.collect::<String>()))];
    for (place, pool) in status.all_pools().enumerate() {
        let is_leaving = place >= status.pools.len();
        let name = if is_leaving { format!("{} (group {})", pool.pool, pool.group) } else { pool.pool.to_string() };
        let is_busy = pool.phase != PoolPhase::Settled || pool.shortage.is_some();
        let rank = if is_busy { Rank::BusyPool } else { Rank::SettledPool };
        let progress = (is_busy && !is_leaving).then(|| progress(pool));
        rows.push(Row { progress, ..row(rank, pool.group.as_str(), &name, &summary(pool, is_leaving)) });
        for node in pool.nodes.iter().filter(|_| is_busy) {
            let Some(text) = doing(pool.phase, node) else { continue };
            let subject = format!("{name} {}", node.node.as_ref().map_or(node.instance.as_str(), |it| it.as_str()));
            rows.push(row(Rank::Node, &format!("{} {}", pool.group, node.instance), &subject, &text));
        }
    }
    rows
}

/// A replacement counts once the node that it is for has gone.
fn progress(pool: &PoolStatus) -> (usize, usize) {
    let is_left = |node: &&NodeStatus| !node.reasons.is_empty() || node.requested || node.stage.is_some();
    let left = pool.nodes.iter().filter(is_left).count();
    let total = pool.size.map_or(0, |size| size.desired as usize).max(left);
    ((total - left).min(pool.nodes.len() - left), total)
}

fn summary(pool: &PoolStatus, is_leaving: bool) -> String {
    let Some(size) = pool.size else { return format!("group {} does not exist yet", pool.group) };
    let phase = match pool.phase {
        PoolPhase::Settled => "settled",
        PoolPhase::NotStarted => "not started",
        PoolPhase::Canary => "canary",
        PoolPhase::Rolling => "rolling",
        PoolPhase::Shrinking => "shrinking",
        PoolPhase::Emptying => "emptying",
        PoolPhase::RollingBack => "rolling back",
        PoolPhase::Paused => "paused until `poolwright roll --resume`",
        PoolPhase::AwaitingApproval => "waiting for `poolwright roll --approve`",
        PoolPhase::Held => "held",
        PoolPhase::Stopped => "stopped",
    };
    let (nodes, (done, total)) = (words::count(pool.nodes.len(), "node"), progress(pool));
    let count = match pool.phase {
        _ if is_leaving => format!("{nodes} left"),
        PoolPhase::Settled => nodes,
        PoolPhase::Shrinking => format!("{nodes}, desired {}", size.desired),
        _ => format!("{done} of {total} done"),
    };
    let explains = matches!(pool.phase, PoolPhase::Settled | PoolPhase::Held | PoolPhase::Stopped);
    let why = pool.rollout.as_ref().filter(|_| explains).map(|it| format!("; rollout {it}"));
    let short = pool.shortage.as_ref().map(|it| format!("; {it}"));
    format!("{phase}, {count}{}{}", why.unwrap_or_default(), short.unwrap_or_default())
}

fn doing(phase: PoolPhase, node: &NodeStatus) -> Option<String> {
    let waits = node.waits_for.as_ref()?;
    let stage = node.stage.unwrap_or(node.standing);
    Some(match phase {
        PoolPhase::Paused if node.stage.is_some() => format!("{stage}, kept for now"),
        _ => format!("{stage}, waits for {waits}"),
    })
}

/// At most `height` lines, which the caller cuts to the screen's width.
pub fn screen(rows: &[Row], height: usize) -> Vec<String> {
    let mut kept = Vec::from_iter(0..rows.len());
    if rows.len() > height {
        kept.sort_by_key(|place| rows[*place].rank);
        kept.truncate(if height > 2 { height - 1 } else { height });
        kept.sort_unstable();
    }
    let shown = |Row { rank, subject, text, progress, .. }: &Row| {
        let bar = progress.filter(|(_, total)| *total > 0).map(|(done, total)| done * BAR / total);
        let bar = bar.map(|full| format!("  [{:-<BAR$}]", "#".repeat(full))).unwrap_or_default();
        match rank {
            Rank::Cluster => format!("{subject}: {text}"),
            Rank::BusyPool | Rank::SettledPool => format!("  {subject}: {text}{bar}"),
            // Its pool is on the line above, and its domain would fill a narrow screen.
            Rank::Node => {
                let name = subject.rsplit(' ').next().unwrap_or_default();
                let host = name.split_once('.').filter(|_| name.ends_with(".internal")).map_or(name, |(host, _)| host);
                format!("    {host}: {text}")
            }
        }
    };
    let more =
        (kept.len() < rows.len()).then(|| format!("  and {}", words::count(rows.len() - kept.len(), "more line")));
    kept.iter().map(|place| shown(&rows[*place])).chain(more).take(height).collect()
}

/// What `now` says that `before` did not, and what it has stopped speaking of.
pub fn news(before: &[Row], now: &[Row]) -> Vec<String> {
    let ended = before.iter().filter(|old| !now.iter().any(|row| row.key == old.key)).map(|old| {
        let end = if old.rank == Rank::Node { "waits no longer" } else { "is empty" };
        format!("{}: {end}", old.subject)
    });
    let changed = now.iter().filter(|row| !before.iter().any(|old| old.key == row.key && old.text == row.text));
    ended.chain(changed.map(|row| format!("{}: {}", row.subject, row.text))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(rank: Rank, subject: &str, text: &str) -> Row {
        Row { rank, key: subject.into(), subject: subject.into(), text: text.into(), progress: None }
    }

    #[test]
    fn a_small_screen_keeps_the_busy_pools_and_counts_the_rest() {
        let rows = [
            row(Rank::Cluster, "prod", "x is at work"),
            row(Rank::SettledPool, "idle", "settled"),
            row(Rank::SettledPool, "spare", "settled"),
            Row { progress: Some((1, 4)), ..row(Rank::BusyPool, "web", "rolling") },
            row(Rank::Node, "web node-1.ec2.internal", "draining"),
        ];
        let busy = ["prod: x is at work", "  web: rolling  [#####---------------]", "    node-1: draining"];
        assert_eq!(screen(&rows, 4), [&busy[..], &["  and 2 more lines"]].concat());
        assert_eq!(screen(&rows, 2), busy[..2]);
        for height in 0..8 {
            assert_eq!(screen(&rows, height).len(), height.min(5));
        }
    }

    #[test]
    fn only_what_has_changed_is_news() {
        let before = [row(Rank::BusyPool, "web", "canary"), row(Rank::Node, "web node-1", "draining")];
        assert_eq!(news(&before, &before), [""; 0]);
        let now = [row(Rank::BusyPool, "web", "rolling")];
        assert_eq!(news(&before, &now), ["web node-1: waits no longer", "web: rolling"]);
    }
}
