//! The top of the file, and what pools take from it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Report, Section, repeats, suggestion};
use crate::config::file::{ApiServer, File, Pool, pool_path};
use crate::model::words;

pub fn check(file: &File, report: &mut Report) {
    let mut top = report.top();
    check_subnets(file, &mut top);
    if let Some(server) = &file.api_server {
        check_api_server(server, &mut top);
    } else if file.cluster_name.contains('.') {
        let hint = "correct it; for a cluster without EKS, as from kops, give apiServer";
        top.depending_on(&["apiServer"]).error("clusterName", "an EKS cluster's name has no dots", hint);
    }
    if let (Some(account), Some(role)) = (&file.account_id, &file.assume_role_arn)
        && role.split(':').nth(4) != Some(account)
    {
        top.error("assumeRoleArn", format!("this role is not in account {account}"), "correct it or accountId");
    }
    for (index, name) in repeats(file.worker.node_pools.iter().map(|pool| &pool.name)) {
        let path = format!("{}.name", pool_path(index));
        top.error(&path, format!("duplicate pool name `{name}`"), "give each pool a name of its own");
    }

    let known: BTreeSet<&str> = file.subnets.iter().map(|subnet| subnet.name.as_str()).collect();
    report.each_pool(|pool, section| {
        check_subnet_names(&known, pool, section);
        if file.api_server.is_some() {
            check_without_eks(file, pool, section);
        } else if pool.cluster_security_group == Some(false) && pool.security_groups().is_empty() {
            section.depending_on(&["securityGroupIds", "targetGroup", "loadBalancer"]).error(
                "clusterSecurityGroup",
                "without the cluster's security group or any other, nodes would get the VPC's default one",
                "list the nodes' groups under securityGroupIds",
            );
        }
    });
}

fn check_subnets(file: &File, top: &mut Section) {
    if file.subnets.is_empty() && !file.worker.node_pools.is_empty() {
        let hint = "list them at the top, as in `subnets: [{name: private-a, id: subnet-0a1b2c3d}]`";
        top.error("subnets", "there are no subnets to launch nodes in", hint);
    }
    for (index, name) in repeats(file.subnets.iter().map(|subnet| &subnet.name)) {
        let path = format!("subnets[{index}].name");
        top.error(&path, format!("duplicate subnet name `{name}`"), "give each subnet a name of its own");
    }
    for (index, subnet) in file.subnets.iter().enumerate() {
        if subnet.id.is_some() == subnet.id_from_stack_output.is_some() {
            top.depending_on(&["id", "idFromStackOutput"]).error(
                &format!("subnets[{index}]"),
                format!("subnet `{}` needs exactly one of id and idFromStackOutput", subnet.name),
                "poolwright creates no subnets: give an existing one's id, or the CloudFormation export that holds it",
            );
        }
    }
}

fn check_subnet_names(known: &BTreeSet<&str>, pool: &Pool, section: &mut Section) {
    for (index, subnet) in pool.subnets.iter().enumerate() {
        if !known.is_empty() && !known.contains(subnet.name.as_str()) {
            let (path, name) = (format!("subnets[{index}].name"), &subnet.name);
            section.depending_on(&["subnets"]).error_with(&path, format!("no subnet is named `{name}`"), || {
                suggestion(name, known.iter().copied(), format!("the file has {}", words::some_of(known)))
            });
        }
    }
}

fn check_api_server(server: &ApiServer, top: &mut Section) {
    let decoded = STANDARD.decode(server.certificate_authority.split_whitespace().collect::<String>());
    let pem = String::from_utf8_lossy(decoded.as_deref().unwrap_or_default());
    if !pem.contains("-----BEGIN") || pem.contains("PRIVATE KEY") {
        // Without a snippet, in case what was pasted is a key.
        top.secret_error(
            "apiServer.certificateAuthority",
            "certificateAuthority is not a PEM certificate in base64",
            "copy certificate-authority-data from a kubeconfig, or run `base64 ca.crt`",
        );
    }
    if !is_cidr(&server.service_cidr) {
        let message = format!("serviceCIDR `{}` is not an address range", server.service_cidr);
        top.error(
            "apiServer.serviceCIDR",
            message,
            "give the API server's --service-cluster-ip-range, like 10.100.0.0/16",
        );
    }
}

fn is_cidr(text: &str) -> bool {
    let parsed = || {
        let (address, length) = text.split_once('/')?;
        Some((address.parse::<IpAddr>().ok()?, length.parse::<u8>().ok()?))
    };
    parsed().is_some_and(|(address, length)| length <= if address.is_ipv4() { 32 } else { 128 })
}

fn check_without_eks(file: &File, pool: &Pool, section: &mut Section) {
    if pool.own_image_key().is_none() && file.written_version(pool).is_none() {
        let message = "with apiServer, an image needs kubernetesVersion or amiId";
        section.depending_on(&["kubernetesVersion", "amiId", "ssmParameter"]).error(
            "image",
            message,
            "EKS is not asked for the cluster's version, so write it at the top of the file",
        );
    }
    if pool.iam.access_entry == Some(true) {
        let message = "an access entry needs EKS, which is never called when apiServer is given";
        section.error("iam.accessEntry", message, "remove iam.accessEntry or apiServer");
    }
    if pool.cluster_security_group == Some(true) {
        let message = "the cluster's security group comes from EKS, which is never called when apiServer is given";
        section.error("clusterSecurityGroup", message, "remove it, and list the group under securityGroupIds");
    }
    if pool.security_groups().is_empty() {
        let message = "with apiServer and no securityGroupIds, nodes get the VPC's default security group";
        section.warning("securityGroupIds", message, "list groups that let the nodes and the control plane talk");
    }
}
