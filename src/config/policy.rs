//! A team's own JSON Schema, applied to the config as it will be built.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Value, json};

use super::problems::Problems;
use super::source::Text;
use super::tree::Node;
use super::{Config, encoding, yaml};
use crate::diagnostic::{BootText, Diagnostic, Location, abridged};

/// What `config` breaks of a policy in JSON or YAML, or else what is wrong with the policy.
pub fn check_policy(config: &Config, policy_name: &str, policy_bytes: &[u8]) -> Vec<Diagnostic> {
    let (text, tree) = match read(policy_name, policy_bytes) {
        Ok(policy) => policy,
        Err(problems) => return problems,
    };
    let policy = tree.to_json();
    // The crate is built without its HTTP and file resolvers, so a reference to another document fails here.
    let validator = match jsonschema::validator_for(&policy) {
        Ok(validator) => validator,
        Err(fault) => {
            return vec![
                Diagnostic::error(abridged(format!("the policy is not a usable JSON Schema: {fault}")))
                    .at(text.locate_steps(&tree, steps(fault.instance_path().as_str())))
                    .hint("mend it; a `$ref` can only point inside the same file"),
            ];
        }
    };
    let resolved = resolved(config);
    let reason = |rule: &str| {
        let line = text.locate_steps(&tree, steps(rule)).line;
        let owner = rule.rsplit_once('/').and_then(|(owner, _)| policy.pointer(owner));
        let reason = owner.and_then(|owner| owner["description"].as_str()).unwrap_or("change the config to meet it");
        format!("{reason} ({policy_name}, line {line})")
    };
    let mut problems = Problems::new(&config.text);
    for breach in validator.iter_errors(&resolved) {
        problems.list(None, describe(config, &breach), |error| error.hint(reason(breach.schema_path().as_str())));
        if problems.is_full() {
            break;
        }
    }
    problems.finish()
}

fn read(name: &str, bytes: &[u8]) -> Result<(Text, Node), Vec<Diagnostic>> {
    let text = encoding::decode(name, bytes).map_err(|fault| vec![fault])?;
    let mut problems = Problems::new(&text);
    let tree = yaml::parse(&mut problems).map_err(|fault| vec![fault])?;
    let problems = problems.finish();
    match tree {
        _ if !problems.is_empty() => Err(problems),
        Some(tree) => Ok((text, tree)),
        None => Err(vec![
            Diagnostic::error("the policy is empty").at(Location::whole_file(name)).hint("write a JSON Schema in it"),
        ]),
    }
}

fn describe(config: &Config, breach: &ValidationError) -> Diagnostic {
    let steps = steps(breach.instance_path().as_str());
    let subject = steps.iter().rfind(|step| step.parse::<usize>().is_err()).map_or("the file", String::as_str);
    let is_section = breach.instance().is_object() || breach.instance().is_array();
    let location = config.text.locate_steps(&config.tree, &steps);
    let what = match breach.kind() {
        ValidationErrorKind::Required { property } => format!("{property} is required"),
        _ if is_section || location.boot_text == BootText::Here => breach.masked_with("it").to_string(),
        _ => breach.to_string(),
    };
    let message = format!("the policy refuses `{subject}`: {what}");
    Diagnostic::error(message).at(location)
}

/// The steps of a JSON pointer.
fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// The file with every default written out, so that leaving a key out is no way round a rule.
fn resolved(config: &Config) -> Value {
    let mut file = json!(config.file);
    let pools = file["worker"]["nodePools"].as_array_mut().into_iter().flatten();
    for (json, pool) in pools.zip(&config.file.worker.node_pools) {
        json["instanceType"] = json!(pool.first_instance_type());
        json["kubernetesVersion"] = json!(config.file.written_version(pool));
        let group = &mut json["autoScalingGroup"];
        let (min, max) = pool.sizes();
        (group["minSize"], group["maxSize"]) = (json!(min), json!(max));
        if let Some(mixed) = pool.mixed() {
            group["mixedInstances"]["onDemandPercentageAboveBaseCapacity"] = json!(mixed.on_demand_percentage());
            group["mixedInstances"]["spotAllocationStrategy"] = json!(mixed.spot_strategy());
        }
    }
    drop_nulls(&mut file);
    file
}

/// An unset key must fail `required`.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
