//! Keeps a webhook's URL that was pasted into the file out of the errors about it. The URL is a credential.

use crate::diagnostic::Diagnostic;

/// In lower case. These are looked for in the text, since the file may be broken or its keys misspelt.
const SIGNS: [&str; 4] = ["notification", "urlfromenv", "webhook", "hooks."];

const HINT: &str = "put the URL in an environment variable, and write `urlFromEnv: NAME` in an item of \
    `notifications`; if the URL has been committed, revoke it";

/// Takes the line of source out of `diagnostic`, and what its message quotes, where they may hold such a URL.
pub fn hide(diagnostic: &mut Diagnostic) {
    let Some(at) = diagnostic.location.as_deref_mut() else { return };
    let has_sign = |text: &str| SIGNS.iter().any(|sign| text.to_lowercase().contains(sign));
    let is_url = |text: &str| text.contains("://") || (has_sign(text) && text.matches('/').count() > 1);
    let about_key = diagnostic.message.contains("`notifications");
    // Whatever is in the variable's place may be the secret part of a URL.
    let misnamed = about_key && diagnostic.message.contains("is not valid for");
    let in_line =
        (about_key || has_sign(&at.source_line) || at.source_line.trim_start_matches([' ', '-']).starts_with("url"))
            && is_url(&at.source_line);
    if misnamed || in_line {
        (at.source_line, at.width) = (String::new(), 0);
    }
    if let Some((_, rest)) = diagnostic.message.rsplit_once(" is not valid for ").filter(|_| misnamed) {
        diagnostic.message = format!("{rest} must be the name of an environment variable (the value is not shown)");
        diagnostic.hint = Some(HINT.to_owned());
    } else if about_key || in_line {
        let shown = |part| if is_url(part) || (about_key && part.contains('/')) { "(hidden)" } else { part };
        let parts = diagnostic.message.split('`').enumerate();
        let parts: Vec<&str> = parts.map(|(place, part)| if place % 2 == 1 { shown(part) } else { part }).collect();
        diagnostic.message = parts.join("`");
    }
}

#[cfg(test)]
mod tests {
    use crate::config::load;

    const FILE: &str = "clusterName: prod\nregion: us-west-2\nworker: {nodePools: []}\n";

    fn problems(notifications: &str) -> String {
        format!("{:?}", load("cluster.yaml", format!("{FILE}{notifications}\n").as_bytes()).diagnostics)
    }

    #[test]
    fn a_pasted_url_is_never_echoed() {
        for url in ["https://hooks.slack.com/services/T0/B0/s3cret", "https://s3cret.example.com/x"] {
            for template in [
                "notifications: [{urlFromEnv: 'URL'}]",
                "notifications: [{urlFromEnv: 'URL', format: Teams, events: [Begun]}]",
                "notifications:\n  - urlFromEnv: URL",
                "notifications:\n  - urlFromEnv:\n      URL",
                "notifications:\n  - urlFromEnv: [URL]",
                "notifications:\n  - url: URL",
                "notifications:\n  - URL",
                "notifications:\n  - urlFromEnv: A\n    format: URL",
                "notifications:\n  - urlFromEnv: \"URL",
                "notifications:\n  - urlFromEnv: URL\n    urlFromEnv: URL",
                "notifications:\n  urlFromEnv: URL",
                "notifications: URL",
                "notification: [{urlFromEnv: 'URL'}]",
                "x-hook: &hook URL\nnotifications: [{urlFromEnv: *hook}]",
            ] {
                let said = problems(&template.replace("URL", url));
                assert!(said.contains("Error") && !said.contains("s3cret"), "{template}: {said}");
            }
        }
        let said = problems("notifications: [{urlFromEnv: T0/B0/s3cret}]");
        assert!(said.contains("must be the name of an environment variable") && !said.contains("s3cret"), "{said}");
    }

    #[test]
    fn other_mistakes_are_quoted_as_usual() {
        assert_eq!(problems("notifications: [{urlFromEnv: A}, {urlFromEnv: B, format: Json, events: [Drift]}]"), "[]");
        let said = problems("notifications: [{urlFromEnv: A, events: [Stoped]}]");
        assert!(said.contains("did you mean `Stopped`") && said.contains("events: [Stoped]"), "{said}");
        assert!(problems("notifications: [{urlFromEnv: A, events: []}]").contains("has 0 items"));
    }
}
