"""What the checks share. Each thing has its name from the very call that creates it, so no kill leaves one unnamed."""

import json
from dataclasses import dataclass

from .account import Account, Json, SuiteError, listed, say

# The smallest two that every region has. Only a mixed group may launch the second.
INSTANCE_TYPES = ["t3.nano", "t3.micro"]
# EKS takes no subnet in these.
WITHOUT_EKS = ("use1-az3", "usw1-az2", "cac1-az3")
IMAGE = "/aws/service/eks/optimized-ami/{}/amazon-linux-2023/x86_64/standard/recommended/image_id"
# The most that one check runs at once: a full warm pool of the contract.
INSTANCES_PER_CHECK = 5


@dataclass(frozen=True)
class Base:
    subnets: list[str]
    security_group: str
    cluster: str
    image: str
    topic: str
    topic_role: str


def announcement(account: Account, checks: int, jobs: int) -> str:
    return f"""\
In account {account.id}, region {account.region}, this creates and then deletes:
  - a VPC with two subnets and a security group, and no route out
  - an EKS cluster with no nodes, and access entries and a Pod Identity association in it
  - an SNS topic
  - for each check ({checks}): IAM roles, instance profiles, launch templates, Auto Scaling groups and warm pools
  - up to {min(checks, jobs) * INSTANCES_PER_CHECK} instances at once, {" or ".join(INSTANCE_TYPES)}, each with a disk
AWS bills the cluster, the instances and their disks. It may add service-linked roles, which are free and stay.
Every name begins with {account.run}. What earlier runs left ({account.family}????) is deleted first."""


def policy(**statement: object) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


def create_role(account: Account, name: str, principal: Json, inline: str | None = None) -> str:
    trust = policy(Action="sts:AssumeRole", Principal=principal)
    arn = account.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    if inline:
        put = {"RoleName": name, "PolicyName": "acceptance", "PolicyDocument": inline}
        account.once_known(lambda: account.iam.put_role_policy(**put), "NoSuchEntity")
    return arn


def build(account: Account) -> Base:
    say("Creating the network, the cluster and the topic. EKS takes about ten minutes.")
    subnets, security_group = create_network(account, two_zones(account))
    create_cluster(account, subnets)
    topic = account.sns.create_topic(Name=account.run)["TopicArn"]
    publish = policy(Action="sns:Publish", Resource=topic)
    role = create_role(account, f"{account.run}-notify", {"Service": "autoscaling.amazonaws.com"}, publish)

    def active() -> Json | None:
        cluster = account.once_known(lambda: account.eks.describe_cluster(name=account.run), "NotFound")["cluster"]
        if cluster["status"] == "FAILED":
            raise SuiteError(f"EKS could not create the cluster: {cluster.get('health')}")
        return cluster if cluster["status"] == "ACTIVE" else None

    version = account.wait_for("the EKS cluster to be active", active)["version"]
    image = account.ssm.get_parameter(Name=IMAGE.format(version))["Parameter"]["Value"]
    return Base(subnets, security_group, account.run, image, topic, role)


def two_zones(account: Account) -> list[str]:
    zones = account.ec2.describe_availability_zones()["AvailabilityZones"]
    usable = {it["ZoneName"] for it in zones if it["ZoneType"] == "availability-zone"}
    usable -= {it["ZoneName"] for it in zones if it["ZoneId"] in WITHOUT_EKS}
    for kind in INSTANCE_TYPES:
        asked = {"LocationType": "availability-zone", "Filters": [{"Name": "instance-type", "Values": [kind]}]}
        offered = listed(account.ec2, "describe_instance_type_offerings", "InstanceTypeOfferings[].Location", **asked)
        usable &= set(offered)
    if len(usable) < 2:
        raise SuiteError(f"{account.region} lacks two zones with {' and '.join(INSTANCE_TYPES)}; use another region")
    return sorted(usable)[:2]


def create_network(account: Account, zones: list[str]) -> tuple[list[str], str]:
    ec2 = account.ec2

    def named(kind: str) -> Json:
        return {"TagSpecifications": [{"ResourceType": kind, "Tags": [{"Key": "Name", "Value": account.run}]}]}

    vpc = ec2.create_vpc(CidrBlock="10.213.0.0/16", **named("vpc"))["Vpc"]["VpcId"]

    def subnet(number: int) -> str:
        where = {"VpcId": vpc, "CidrBlock": f"10.213.{number}.0/24", "AvailabilityZone": zones[number]}
        made = account.once_known(lambda: ec2.create_subnet(**where, **named("subnet")), "NotFound")
        return made["Subnet"]["SubnetId"]

    subnets = [subnet(0), subnet(1)]
    group = {"VpcId": vpc, "GroupName": account.run, "Description": "poolwright acceptance suite"}
    return subnets, account.once_known(lambda: ec2.create_security_group(**group), "NotFound")["GroupId"]


def create_cluster(account: Account, subnets: list[str]) -> None:
    name = f"{account.run}-cluster"
    role = create_role(account, name, {"Service": "eks.amazonaws.com"})
    attach = {"RoleName": name, "PolicyArn": "arn:aws:iam::aws:policy/AmazonEKSClusterPolicy"}
    account.once_known(lambda: account.iam.attach_role_policy(**attach), "NoSuchEntity")
    account.pause(account.pace.lag)
    cluster = {
        "name": account.run,
        "roleArn": role,
        "resourcesVpcConfig": {"subnetIds": subnets},
        "accessConfig": {"authenticationMode": "API"},
        "bootstrapSelfManagedAddons": False,
    }
    account.once_known(lambda: account.eks.create_cluster(**cluster), "role", "does not exist")
