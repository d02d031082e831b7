//! The cluster-autoscaler add-on: its container, its identity, and where it may run.

use super::{Report, Section, autoscaled_pool};
use crate::config::file::{AutoscalerCredentials, ContainerResources, File, Pool, spelling};
use crate::model::cluster_autoscaler::HOST_LABEL;
use crate::model::{marks, quantity, words};

const ADDON: &str = "addons.clusterAutoscaler";
const SUPPORT: &str = "clusterAutoscalerSupport.enabled";
const MARK_A_POOL: &str = "set clusterAutoscalerSupport.enabled on a pool whose minimum size is 1 or more";

/// Flags that the manifests or the role depend on.
const FIXED_FLAGS: [&str; 7] = [
    "address",
    "cloud-provider",
    "leader-elect-resource-name",
    "namespace",
    "node-group-auto-discovery",
    "nodes",
    "status-config-map-name",
];

pub fn check(file: &File, report: &mut Report) {
    report.each_pool(|pool, section| check_host(file, pool, section));
    let Some(credentials) = file.autoscaler_credentials() else { return };
    let top = &mut report.top();
    if !file.uses_aws() {
        return top.error(&at("enabled"), "the add-on is for AWS, and this file has only groups on GCE", "remove it");
    }
    if file.cluster_name.eq_ignore_ascii_case("enabled") {
        let message = "this cluster's own discovery tag would be the one that every cluster's autoscaled groups have";
        top.error("clusterName", message, "run the autoscaler yourself, with a tag of your own");
    }
    check_identity(file, credentials, top);
    check_scope_tag(file, top);
    check_place(file, credentials, top);
    check_container(file, top);
}

fn at(key: &str) -> String {
    format!("{ADDON}.{key}")
}

fn check_identity(file: &File, credentials: AutoscalerCredentials, top: &mut Section) {
    let iam = &file.addons.cluster_autoscaler.iam;
    let on_nodes = credentials == AutoscalerCredentials::NodeRole;
    let needs_eks = !on_nodes && (credentials == AutoscalerCredentials::PodIdentity || iam.role_arn.is_none());
    if needs_eks && file.api_server.is_some() {
        top.depending_on(&["roleArn", "credentials", "enabled", "clusterAutoscalerSupport"]).error(
            &at(if iam.credentials.is_some() { "iam.credentials" } else { "enabled" }),
            format!("cluster-autoscaler has no credentials: a role for {} needs EKS", spelling(credentials)),
            format!("{MARK_A_POOL}, to use its nodes' role; or give iam.roleArn with `iam.credentials: IRSA`"),
        );
    }
    if on_nodes && iam.role_arn.is_some() {
        let message = "iam.roleArn cannot be used with NodeRole, under which it has the nodes' role";
        top.depending_on(&["credentials"]).error(
            &at("iam.roleArn"),
            message,
            "remove it, or set iam.credentials to PodIdentity or IRSA",
        );
    }
    if iam.permissions_boundary.is_some() && (on_nodes || iam.role_arn.is_some()) {
        let message = "poolwright makes no role for cluster-autoscaler here, so there is none to cap";
        top.depending_on(&["credentials"]).error(&at("iam.permissionsBoundary"), message, "remove it");
    }
}

fn check_scope_tag(file: &File, top: &mut Section) {
    let Some(key) = &file.addons.cluster_autoscaler.iam.scope_tag else { return };
    let lower_case = key.to_ascii_lowercase();
    let reserved = ["aws:", marks::PREFIX, "kubernetes.io/cluster/", "k8s.io/cluster-autoscaler/node-template/"];
    let discovery = lower_case.strip_prefix("k8s.io/cluster-autoscaler/");
    let another_clusters =
        discovery.is_some_and(|name| name != "enabled" && !name.eq_ignore_ascii_case(&file.cluster_name));
    if lower_case == "name" || another_clusters || reserved.iter().any(|prefix| lower_case.starts_with(prefix)) {
        let message = format!("the tag `{key}` has another meaning, and groups that are not autoscaled can have it");
        top.error(&at("iam.scopeTag"), message, "choose a key of your own, such as example.com/autoscaled");
    }
}

fn check_place(file: &File, credentials: AutoscalerCredentials, top: &mut Section) {
    let hosts: Vec<&Pool> = file.autoscaler_hosts().collect();
    if hosts.is_empty() && credentials == AutoscalerCredentials::NodeRole {
        let message = "cluster-autoscaler has nowhere to run: under NodeRole it needs a pool that lends its role";
        top.depending_on(&["clusterAutoscalerSupport", "enabled"]).error(&at("iam.credentials"), message, MARK_A_POOL);
    } else if !hosts.is_empty() && hosts.iter().all(|pool| pool.sizes().0 == 0) {
        let names = words::some_of(hosts.iter().map(|pool| &pool.name));
        let message =
            format!("cluster-autoscaler may run only on {names}, which can scale to zero and never come back");
        top.depending_on(&["clusterAutoscalerSupport", "enabled", "minSize"]).error(
            &at("enabled"),
            message,
            MARK_A_POOL,
        );
    }
}

fn check_host(file: &File, pool: &Pool, section: &mut Section) {
    if !pool.cluster_autoscaler_support.enabled {
        if pool.node_labels.contains_key(HOST_LABEL) {
            let message = format!("the label `{HOST_LABEL}` would draw cluster-autoscaler to this pool");
            section.depending_on(&["clusterAutoscalerSupport", "enabled"]).key_error(
                "nodeLabels",
                HOST_LABEL,
                message,
                format!("remove it, or set {SUPPORT}"),
            );
        }
        return;
    }
    if pool.is_windows() {
        section.error(SUPPORT, "cluster-autoscaler does not run on Windows", "set it on a Linux pool");
    }
    if !file.lends_role_to_autoscaler(pool) {
        return;
    }
    if pool.metadata_options.http_put_response_hop_limit < 2 {
        let message = "with a hop limit of 1, cluster-autoscaler's pod cannot reach the node's credentials";
        section.error("metadataOptions.httpPutResponseHopLimit", message, "remove it, or write 2");
    }
    if pool.iam.instance_profile.is_some() {
        let message = "the role in iam.instanceProfile is never edited, so it is not given cluster-autoscaler's policy";
        section.warning(SUPPORT, message, "grant it the policy in docs/cluster-autoscaler.md");
    }
}

fn check_container(file: &File, top: &mut Section) {
    let addon = &file.addons.cluster_autoscaler;
    if !addon.deploy {
        for key in
            ["image", "resources", "options"].map(at).iter().filter(|key| top.is_written(key)).collect::<Vec<_>>()
        {
            top.warning(key, format!("{key} has no effect with `deploy: false`"), "set it where it is deployed");
        }
    } else if addon.image.is_none() && file.api_server.is_some() && file.kubernetes_version.is_none() {
        let message = "without EKS, the cluster's version is not known, and cluster-autoscaler's image must match it";
        top.depending_on(&["kubernetesVersion", "image"]).error(
            &at("enabled"),
            message,
            format!("set kubernetesVersion, or {ADDON}.image"),
        );
    }
    check_resources(&addon.resources, top);
    for (name, values) in &addon.options {
        if let Some((message, hint)) = option_fault(name, values.as_slice()) {
            top.key_error(&at("options"), name, message, hint);
        }
    }
}

fn check_resources(ContainerResources { requests, limits }: &ContainerResources, top: &mut Section) {
    for (path, amounts) in [(at("resources.requests"), requests), (at("resources.limits"), limits)] {
        for (name, amount) in amounts {
            if !["cpu", "memory", "ephemeral-storage"].contains(&name.as_str()) {
                let message = format!("cluster-autoscaler has no use for the resource `{name}`");
                top.key_error(&path, name, message, "give cpu, memory or ephemeral-storage");
            } else if !autoscaled_pool::is_quantity(amount) {
                top.key_error(&path, name, format!("`{amount}` is not a quantity"), "write it like 100m or 600Mi");
            }
        }
    }
    for (name, (request, limit)) in requests.iter().filter_map(|(name, it)| Some((name, (it, limits.get(name)?)))) {
        if quantity::thousandths(request).zip(quantity::thousandths(limit)).is_some_and(|(asked, most)| asked > most) {
            let message = format!("the request of {request} is over the limit of {limit}");
            top.key_error(&at("resources.requests"), name, message, "raise the limit");
        }
    }
}

fn option_fault(name: &str, values: &[String]) -> Option<(String, &'static str)> {
    let in_flag = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-_".contains(it);
    if !name.starts_with(|it: char| it.is_ascii_lowercase()) || !name.chars().all(in_flag) {
        Some((format!("`{name}` is not a flag's name"), "write it without the leading dashes, like scan-interval"))
    } else if FIXED_FLAGS.contains(&name.replace('_', "-").as_str()) {
        Some((format!("poolwright's manifests depend on --{name}"), "remove it, or run your own with `deploy: false`"))
    } else if values.iter().any(|value| value.contains(char::is_control)) {
        Some((format!("the value of --{name} has a control character"), "write it on one line"))
    } else {
        None
    }
}
