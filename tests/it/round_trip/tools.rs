//! Accounts that hold one group, with the names, tags and settings that each tool gives it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::patched;
use crate::support::moto::{IMAGE, Moto, SUBNETS};
use crate::support::workspace::Workspace;

/// The cluster's. Its nodes are one behind.
pub const NEW_VERSION: &str = "1.32";
const NODES: &str = "sg-0000aaaa";
const PROFILE: &str = "arn:aws:iam::123456789012:instance-profile/nodes";
const AL2023: &str = "amazon-linux-2023/x86_64/standard";
const AL2: &str = "amazon-linux-2";
const OWNED: (&str, &str) = ("kubernetes.io/cluster/prod", "owned");

pub struct Made {
    pub cluster: Cluster,
    pub cluster_name: &'static str,
    pub group: String,
    /// Whether `import` has to ask for the API server or for cluster-autoscaler's role.
    pub blanks: bool,
    /// What EKS publishes for [`NEW_VERSION`]; `None` for an image that is not EKS's.
    pub new_image: Option<Value>,
    /// What has to stay in the user data.
    pub boots_with: &'static [&'static str],
}

impl Made {
    /// The group is yet to be made. `system` is that of an EKS image.
    fn new(group: &str, system: Option<&str>, boots_with: &'static [&'static str]) -> Self {
        let aws = Moto::with(json!({
            "cluster": system.map(|_| "prod"), "kubernetes_version": NEW_VERSION,
            "security_groups": [NODES], "instance_profiles": [PROFILE], "key_pairs": ["ops"],
        }));
        let new_image = system.map(|system| image(&aws, NEW_VERSION, system));
        let cluster = Cluster { aws, workspace: Workspace::new() };
        Self { cluster, cluster_name: "prod", group: group.to_owned(), blanks: false, new_image, boots_with }
    }

    fn old_image(&self, system: &str) -> Value {
        image(&self.cluster.aws, "1.31", system)
    }

    /// The API server's address, its certificate and the services' range.
    fn api_server(&self) -> [String; 3] {
        let eks = self.cluster.aws.call("eks", "DescribeCluster", json!({"name": "prod"}));
        ["/endpoint", "/certificateAuthority/data", "/kubernetesNetworkConfig/serviceIpv4Cidr"]
            .map(|pointer| eks["cluster"].pointer(pointer).unwrap().as_str().unwrap().to_owned())
    }

    /// A MIME document with the cluster's NodeConfig, and then `parts`.
    fn node_config(&self, parts: &[(&str, &str)]) -> String {
        let [endpoint, authority, cidr] = self.api_server();
        let cluster =
            json!({"name": "prod", "apiServerEndpoint": endpoint, "certificateAuthority": authority, "cidr": cidr});
        let own = format!("---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster: {cluster}\n");
        let parts = [("application/node.eks.aws", own.as_str())].into_iter().chain(parts.iter().copied());
        let parts: String = parts.map(|(kind, text)| format!("--EDGE\nContent-Type: {kind}\n\n{text}\n")).collect();
        STANDARD
            .encode(format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"EDGE\"\n\n{parts}--EDGE--\n"))
    }

    fn template(&self, name: &str, data: Value) -> Value {
        let template = json!({"LaunchTemplateName": name, "LaunchTemplateData": data});
        self.cluster.aws.call("ec2", "CreateLaunchTemplate", template);
        json!({"LaunchTemplateName": name, "Version": "1"})
    }

    fn with_group(self, tags: &[(&str, &str)], settings: Value) -> Self {
        let tag = |(key, value): &(&str, &str)| json!({"Key": key, "Value": value, "PropagateAtLaunch": true});
        let usual = json!({
            "MinSize": 1, "DesiredCapacity": 2, "MaxSize": 5, "VPCZoneIdentifier": SUBNETS[..2].join(","),
            "Tags": tags.iter().map(tag).collect::<Value>(),
        });
        self.cluster.edit_group(&self.group, "CreateAutoScalingGroup", patched(usual, settings));
        self
    }
}

fn image(aws: &Moto, version: &str, system: &str) -> Value {
    let name = format!("/aws/service/eks/optimized-ami/{version}/{system}/recommended/image_id");
    aws.call("ssm", "GetParameter", json!({"Name": name}))["Parameter"]["Value"].take()
}

fn tag_specifications(resources: &[&str], tags: &[(&str, &str)]) -> Value {
    let tags: Value = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    resources.iter().map(|resource| json!({"ResourceType": resource, "Tags": tags})).collect()
}

fn root(ebs: Value) -> Value {
    json!([{"DeviceName": "/dev/xvda", "Ebs": ebs}])
}

/// Self-managed. It maps no disk, and has detailed monitoring.
pub fn terraform_module() -> Made {
    let made = Made::new(
        "web-20250301101530123400000007",
        Some(AL2023),
        &["team=web", "maxPods", "sysctl -w vm.swappiness=1"],
    );
    let kubelet = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config: {maxPods: 58}\n    \
                   flags: [--node-labels=team=web]\n";
    let tags = [("Name", "web"), ("CostCenter", "42"), ("terraform-aws-modules", "eks")];
    let parts =
        [("text/x-shellscript", "#!/bin/bash\nsysctl -w vm.swappiness=1\n"), ("application/node.eks.aws", kubelet)];
    let data = json!({
        "ImageId": made.old_image(AL2023), "InstanceType": "m6i.large", "IamInstanceProfile": {"Arn": PROFILE},
        "SecurityGroupIds": [NODES], "Monitoring": {"Enabled": true}, "UserData": made.node_config(&parts),
        "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 2},
        "TagSpecifications": tag_specifications(&["instance", "volume", "network-interface"], &tags),
    });
    let launch = made.template("web-20250301101528765400000005", data);
    let tags = [&tags[..], &[OWNED, ("k8s.io/cluster/prod", "owned")]].concat();
    made.with_group(&tags, json!({"LaunchTemplate": launch, "HealthCheckGracePeriod": 300}))
}

/// A worker group, with the tags by which the module said that it is not autoscaled.
pub fn terraform_launch_configuration() -> Made {
    let made =
        Made::new("prod-batch2021060409301234560000000e", Some(AL2), &["lifecycle=spot", "yum install -y nfs-utils"]);
    let [endpoint, authority, _] = made.api_server();
    let script = format!(
        "#!/bin/bash -e\n\nyum install -y nfs-utils\n\n/etc/eks/bootstrap.sh --b64-cluster-ca '{authority}' \
         --apiserver-endpoint '{endpoint}' --kubelet-extra-args \"--node-labels=lifecycle=spot\" 'prod'\n"
    );
    let configuration = json!({
        "LaunchConfigurationName": "prod-batch2021060409300987650000000d", "ImageId": made.old_image(AL2),
        "InstanceType": "m5.large", "IamInstanceProfile": "nodes", "SecurityGroups": [NODES], "KeyName": "ops",
        "UserData": script, "SpotPrice": "0.2", "EbsOptimized": true, "InstanceMonitoring": {"Enabled": true},
        "AssociatePublicIpAddress": false,
        "BlockDeviceMappings": root(json!({"VolumeSize": 100, "VolumeType": "gp2", "DeleteOnTermination": true})),
        "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "optional", "HttpPutResponseHopLimit": 1},
    });
    let group = json!({"LaunchConfigurationName": configuration["LaunchConfigurationName"]});
    made.cluster.aws.call("autoscaling", "CreateLaunchConfiguration", configuration);
    let autoscaler = [("k8s.io/cluster-autoscaler/disabled", "true"), ("k8s.io/cluster-autoscaler/prod", "")];
    made.with_group(&[&[("Name", "prod-batch-eks_asg"), OWNED], &autoscaler[..]].concat(), group)
}

/// Self-managed, mixed and autoscaled. Its taint's tag lacks the effect.
pub fn eksctl() -> Made {
    let stack = "eksctl-prod-nodegroup-gpu-jobs";
    let made = Made::new(&format!("{stack}-NodeGroup-1KX7Q0ZP3M9AB"), Some(AL2023), &["team=ml", "dedicated"]);
    let kubelet = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    flags:\n    \
                   - --node-labels=team=ml,alpha.eksctl.io/nodegroup-name=gpu-jobs\n    \
                   - --register-with-taints=dedicated=jobs:NoSchedule\n";
    let tags = [("Name", "prod-gpu-jobs-Node"), ("alpha.eksctl.io/nodegroup-name", "gpu-jobs"), ("Env", "prod")];
    let data = json!({
        "ImageId": made.old_image(AL2023), "InstanceType": "m5.large", "IamInstanceProfile": {"Arn": PROFILE},
        "NetworkInterfaces": [{"DeviceIndex": 0, "NetworkCardIndex": 0, "Groups": [NODES]}],
        "BlockDeviceMappings": root(json!({"VolumeSize": 80, "VolumeType": "gp3", "Iops": 3000, "Throughput": 125, "Encrypted": false})),
        "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 2},
        "UserData": made.node_config(&[("application/node.eks.aws", kubelet)]),
        "TagSpecifications": tag_specifications(&["instance", "volume", "network-interface"], &tags),
    });
    let mixed = json!({
        "LaunchTemplate": {
            "LaunchTemplateSpecification": made.template(stack, data),
            "Overrides": [{"InstanceType": "m5.large"}, {"InstanceType": "m6i.large"}],
        },
        "InstancesDistribution": {
            "OnDemandAllocationStrategy": "prioritized", "OnDemandBaseCapacity": 1,
            "OnDemandPercentageAboveBaseCapacity": 50, "SpotAllocationStrategy": "capacity-optimized",
        },
    });
    let more = [
        OWNED,
        ("aws:cloudformation:stack-name", stack),
        ("eksctl.cluster.k8s.io/v1alpha1/cluster-name", "prod"),
        ("k8s.io/cluster-autoscaler/enabled", "true"),
        ("k8s.io/cluster-autoscaler/prod", "owned"),
        ("k8s.io/cluster-autoscaler/node-template/label/team", "ml"),
        ("k8s.io/cluster-autoscaler/node-template/taint/dedicated", "jobs"),
    ];
    let group = json!({"MixedInstancesPolicy": mixed, "MinSize": 2});
    Made { blanks: true, ..made.with_group(&[&tags[..], &more].concat(), group) }
}

/// Of a cluster without EKS, on an image and a script of kops's own.
pub fn kops() -> Made {
    const NAME: &str = "nodes-us-west-2a.prod.k8s.local";
    let made = Made::new(NAME, None, &["./nodeup --install-systemd-unit"]);
    let tags = [
        ("KubernetesCluster", "prod.k8s.local"),
        ("Name", NAME),
        ("k8s.io/cluster-autoscaler/node-template/label/kops.k8s.io/instancegroup", "nodes-us-west-2a"),
        ("k8s.io/cluster-autoscaler/node-template/label/node-role.kubernetes.io/node", ""),
        ("k8s.io/cluster-autoscaler/enabled", "1"),
        ("k8s.io/cluster-autoscaler/prod.k8s.local", "1"),
        ("k8s.io/role/node", "1"),
        ("kops.k8s.io/instancegroup", "nodes-us-west-2a"),
        ("kubernetes.io/cluster/prod.k8s.local", "owned"),
    ];
    let disk = json!({"VolumeSize": 128, "VolumeType": "gp3", "Iops": 3000, "Throughput": 125, "Encrypted": true, "DeleteOnTermination": true});
    let data = json!({
        "ImageId": IMAGE, "InstanceType": "t3.medium", "IamInstanceProfile": {"Name": "nodes"}, "KeyName": "ops",
        "NetworkInterfaces": [{
            "DeviceIndex": 0, "AssociatePublicIpAddress": true, "DeleteOnTermination": true, "Ipv6AddressCount": 0,
            "Groups": [NODES],
        }],
        "BlockDeviceMappings": root(disk), "Monitoring": {"Enabled": false},
        "MetadataOptions": {"HttpEndpoint": "enabled", "HttpProtocolIpv6": "disabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        "UserData": STANDARD.encode("#!/bin/bash\nset -o errexit\ncd /opt/kops/bin\n./nodeup --install-systemd-unit\n"),
        "TagSpecifications": tag_specifications(&["instance", "volume"], &tags),
    });
    let launch = made.template(NAME, data);
    let made = made.with_group(&tags, json!({"LaunchTemplate": launch, "VPCZoneIdentifier": SUBNETS[0]}));
    let metrics = json!({"Granularity": "1Minute", "Metrics": ["GroupDesiredCapacity", "GroupInServiceInstances"]});
    made.cluster.edit_group(NAME, "EnableMetricsCollection", metrics);
    Made { cluster_name: "prod.k8s.local", blanks: true, ..made }
}

/// CloudFormation's, for self-managed nodes. Its script ends by telling the stack that the node is up.
pub fn aws_template() -> Made {
    let made = Made::new("prod-workers-NodeGroup-Zq81LmXo0aBc", Some(AL2), &["tier=base"]);
    let script = "#!/bin/bash\nset -o xtrace\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=tier=base'\n\
                  /opt/aws/bin/cfn-signal --exit-code $? \\\n  --stack prod-workers \\\n  --resource NodeGroup \\\n  \
                  --region us-west-2\n";
    let data = json!({
        "ImageId": made.old_image(AL2), "InstanceType": "t3.medium", "IamInstanceProfile": {"Arn": PROFILE},
        "SecurityGroupIds": [NODES], "KeyName": "ops", "UserData": STANDARD.encode(script),
        "BlockDeviceMappings": root(json!({"VolumeSize": 20, "VolumeType": "gp2", "DeleteOnTermination": true})),
        "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "optional", "HttpPutResponseHopLimit": 2},
    });
    let launch = made.template("NodeLaunchTemplate_Hs7Yt2Lk", data);
    let tags = [("Name", "prod-workers-Node"), OWNED, ("aws:cloudformation:stack-name", "prod-workers")];
    let by_hand =
        json!({"LaunchTemplate": launch, "HealthCheckGracePeriod": 120, "TerminationPolicies": ["OldestInstance"]});
    made.with_group(&tags, by_hand)
}

/// It names its image, so its label and its taint are in no user data: EKS puts them on each node that has joined.
pub fn managed_node_group() -> Made {
    let made = Made::new("", Some(AL2023), &["team=web", "dedicated", "NoExecute"]);
    let call = |service, operation, request| made.cluster.aws.call(service, operation, request);
    let data =
        json!({"ImageId": made.old_image(AL2023), "SecurityGroupIds": [NODES], "UserData": made.node_config(&[])});
    made.template("web", data);
    let request = json!({
        "clusterName": "prod", "nodegroupName": "web-20250301101530123400000007", "subnets": SUBNETS[..2],
        "nodeRole": "arn:aws:iam::123456789012:role/eks-nodes", "launchTemplate": {"name": "web"},
        "scalingConfig": {"minSize": 1, "maxSize": 5, "desiredSize": 2},
        "capacityType": "SPOT", "instanceTypes": ["m5.large", "m6i.large"],
        "labels": {"team": "web"}, "taints": [{"key": "dedicated", "value": "web", "effect": "NO_EXECUTE"}],
    });
    let node_group = call("eks", "CreateNodegroup", request);
    let group = node_group["nodegroup"]["resources"]["autoScalingGroups"][0]["name"].as_str().unwrap().to_owned();
    for (name, transition) in [("Launch-LC-Hook", "LAUNCHING"), ("Terminate-LC-Hook", "TERMINATING")] {
        let transition = format!("autoscaling:EC2_INSTANCE_{transition}");
        let hook = json!({"LifecycleHookName": name, "LifecycleTransition": transition, "HeartbeatTimeout": 1800});
        made.cluster.edit_group(&group, "PutLifecycleHook", hook);
    }
    let document = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::assets/*",
        "Condition": {"Bool": {"aws:SecureTransport": "true"}},
    }]});
    let policy = json!({"PolicyName": "assets", "PolicyDocument": document.to_string()});
    let arn = call("iam", "CreatePolicy", policy.clone())["Policy"]["Arn"].take();
    call("iam", "AttachRolePolicy", json!({"RoleName": "eks-nodes", "PolicyArn": arn}));
    call("iam", "PutRolePolicy", patched(policy, json!({"RoleName": "eks-nodes"})));
    Made { group, ..made }
}
