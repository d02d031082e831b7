//! Whom a cluster-autoscaler runs as, and what that role is granted.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};

use crate::autoscaler::check::Role;
use crate::model::cluster_autoscaler::installation::{Grants, Installation, Intent, Known};
use crate::model::cluster_autoscaler::{NAME, NAMESPACE};
use crate::model::desired::DesiredPool;
use crate::model::facts::Account;
use crate::model::iam::{INLINE_POLICY, PolicyDocument, RoleSpec, Statement, iam_name};
use crate::model::marks::Scope;
use crate::model::plan::Notice;
use crate::ports::{self, CloudRead, ClusterRead};
use crate::run::observed_state::ObservedState;

/// AWS's policies for nodes, which deny nothing and allow nothing of Auto Scaling, each with what it allows of the
/// actions that are judged. Reading them would cost every plan two calls each.
const NODE_POLICIES: [(&str, &[&str]); 5] = [
    ("AmazonEKSWorkerNodePolicy", &["ec2:DescribeInstanceTypes"]),
    ("AmazonEKS_CNI_Policy", &["ec2:DescribeInstanceTypes"]),
    ("AmazonEC2ContainerRegistryPullOnly", &[]),
    ("AmazonEC2ContainerRegistryReadOnly", &[]),
    ("AmazonSSMManagedInstanceCore", &[]),
];

/// What a plan spends on policy documents, to keep its calls bounded. `drift` reads them all.
const DOCUMENT_CALLS: usize = 6;

pub struct Roles<'a> {
    cloud: &'a dyn CloudRead,
    cluster: Option<&'a dyn ClusterRead>,
    observed: &'a ObservedState,
    intent: &'a Intent,
    thorough: bool,
    calls_left: usize,
    /// By ARN.
    managed: BTreeMap<String, Known<PolicyDocument>>,
}

/// Roles by name, and the session tags that come with them.
#[derive(Default)]
struct Identity {
    roles: BTreeSet<Known<String>>,
    tags: BTreeMap<String, String>,
}

fn known<T>(read: ports::Result<T>) -> Known<T> {
    read.map_err(|error| error.to_string())
}

impl<'a> Roles<'a> {
    pub fn new(
        cloud: &'a dyn CloudRead,
        cluster: Option<&'a dyn ClusterRead>,
        observed: &'a ObservedState,
        intent: &'a Intent,
        thorough: bool,
    ) -> Self {
        let calls_left = if thorough { usize::MAX } else { DOCUMENT_CALLS };
        Self { cloud, cluster, observed, intent, thorough, calls_left, managed: BTreeMap::new() }
    }

    /// The roles that the file intends cluster-autoscaler to have.
    pub async fn intended(&mut self) -> Vec<Known<Role>> {
        let identity = self.meant().await;
        self.read(identity).await
    }

    /// The roles that `installation` will have, with a warning if the file intends another.
    pub async fn of(&mut self, installation: &Installation, name: &str, notices: &mut Vec<Notice>) -> Vec<Known<Role>> {
        let identity = match self.identify(installation).await {
            Ok(identity) => identity,
            Err(why) => return [vec![Err(why)], self.intended().await].concat(),
        };
        if let Some(meant) = self.intent.role_arn.as_deref().map(iam_name) {
            let others = identity.roles.iter().flatten().filter(|role| !role.eq_ignore_ascii_case(meant));
            let say =
                |role| Notice::warning(None, format!("{name} runs as role {role}, but the file gives it {meant}"));
            notices.extend(others.map(say));
        }
        self.read(identity).await
    }

    async fn meant(&self) -> Identity {
        match (&self.intent.role_arn, self.intent.pod_identity) {
            (Some(arn), true) => self.by_pod_identity(arn, NAMESPACE, NAME),
            (Some(arn), false) => self.by_arn(arn),
            (None, _) => {
                let lenders = self
                    .observed
                    .pools
                    .iter()
                    .filter(|pool| self.intent.lenders.iter().any(|it| pool.names.pool.goes_by(it)));
                let roles = join_all(lenders.map(|pool| self.of_pool(pool))).await;
                Identity { roles: roles.into_iter().collect(), ..Identity::default() }
            }
        }
    }

    /// In the order in which the AWS SDK and EKS's webhook choose credentials.
    async fn identify(&self, installation: &Installation) -> Known<Identity> {
        let Installation { namespace, service_account, env, .. } = installation;
        if env.contains_key("AWS_ACCESS_KEY_ID") {
            return Err("it is given access keys, and not a role".to_owned());
        }
        if let Some(arn) = env.get("AWS_ROLE_ARN") {
            return Ok(self.by_arn(arn.as_ref().ok_or("its AWS_ROLE_ARN comes from a Secret or a ConfigMap")?));
        }
        let ours = self.intent.deployed.as_ref() == Some(installation);
        let annotated = match self.cluster.filter(|_| !ours) {
            Some(cluster) => known(cluster.annotated_role(namespace, service_account).await),
            None => Ok(None),
        };
        // An association wins over an annotation, but few accounts have both, so only `drift` spends calls on that.
        let ask = self.thorough || !matches!(annotated, Ok(Some(_)));
        if let Some(arn) = self.associated(namespace, service_account, ask).await? {
            return Ok(self.by_pod_identity(&arn, namespace, service_account));
        }
        if ours {
            return Ok(self.meant().await);
        }
        if let Some(arn) = annotated? {
            return Ok(self.by_arn(&arn));
        }
        let cluster = self.cluster.ok_or("Kubernetes is out of reach")?;
        if installation.env_from_secret {
            return Err("it has no role of its own, and the Secret in its environment may hold access keys".to_owned());
        }
        self.by_nodes(cluster, installation).await
    }

    /// The role that Pod Identity will give a service account. The observed state already has the association of the
    /// default `cluster-autoscaler` account.
    async fn associated(&self, namespace: &str, account: &str, ask: bool) -> Known<Option<String>> {
        let ObservedState { scope, live, facts, .. } = self.observed;
        let usual = (namespace, account) == (NAMESPACE, NAME);
        if facts.cluster.is_none() || !(usual || ask) {
            return Ok(None);
        }
        if !usual {
            return known(self.cloud.eks().associated_role(&scope.cluster, namespace, account).await);
        }
        // The plan changes or removes an association of ours, and leaves any other.
        let foreign = live.association.as_ref().filter(|it| scope.pool_of(&it.tags).is_none());
        let planned = self.intent.role_arn.clone().filter(|_| self.intent.pod_identity);
        Ok(foreign.map(|it| it.role_arn.clone()).or(planned))
    }

    fn by_arn(&self, arn: &str) -> Identity {
        let role = match arn.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", _, "iam", "", account, path] if path.starts_with("role/") => {
                let here = account == self.observed.facts.account.id;
                here.then(|| iam_name(path).to_owned()).ok_or_else(|| format!("its role {arn} is in another account"))
            }
            _ => Err(format!("{arn} is not the ARN of a role")),
        };
        Identity { roles: [role].into(), ..Identity::default() }
    }

    fn by_pod_identity(&self, arn: &str, namespace: &str, account: &str) -> Identity {
        let (Account { id, partition }, Scope { cluster, region, .. }) =
            (&self.observed.facts.account, &self.observed.scope);
        let cluster_arn = format!("arn:{partition}:eks:{region}:{id}:cluster/{cluster}");
        let tags = [
            ("eks-cluster-arn", cluster_arn.as_str()),
            ("eks-cluster-name", cluster),
            ("kubernetes-namespace", namespace),
            ("kubernetes-service-account", account),
        ];
        Identity { tags: tags.map(|(key, value)| (key.to_owned(), value.to_owned())).into(), ..self.by_arn(arn) }
    }

    async fn by_nodes(&self, cluster: &dyn ClusterRead, installation: &Installation) -> Known<Identity> {
        if installation.nodes.is_empty() {
            return Err("it has no role of its own, and is on no node whose role it could take".to_owned());
        }
        let mut roles = BTreeSet::new();
        for node in known(try_join_all(installation.nodes.iter().map(|name| cluster.node(name))).await)? {
            let instance = node.and_then(|node| node.instance.clone()).ok_or("its node names no EC2 instance")?;
            let holds = |pool: &&DesiredPool| {
                let group = self.observed.live.groups.get(&pool.names.group);
                group.is_some_and(|group| group.instances.iter().any(|it| it.id == instance))
            };
            roles.insert(match self.observed.pools.iter().find(holds) {
                Some(pool) => self.of_pool(pool).await,
                None => {
                    let machine = known(self.cloud.machines(&[instance].into()).await)?.into_values().next();
                    self.of_profile(machine.and_then(|machine| machine.profile).as_deref()).await
                }
            });
        }
        Ok(Identity { roles, ..Identity::default() })
    }

    async fn of_pool(&self, pool: &DesiredPool) -> Known<String> {
        match &pool.names.role {
            Some(role) => Ok(role.clone()),
            None => self.of_profile(pool.template.instance_profile.as_deref()).await,
        }
    }

    async fn of_profile(&self, arn: Option<&str>) -> Known<String> {
        let arn = arn.ok_or("it has no role of its own, and its node has no instance profile")?;
        let role = match self.observed.facts.profile_roles.get(arn) {
            Some(role) => Some(role.clone()),
            None => known(self.cloud.iam().profile(iam_name(arn)).await)?.and_then(|profile| profile.role_arn),
        };
        role.map(|arn| iam_name(&arn).to_owned()).ok_or_else(|| format!("the instance profile {arn} holds no role"))
    }

    async fn read(&mut self, identity: Identity) -> Vec<Known<Role>> {
        let mut roles = Vec::new();
        for name in identity.roles {
            roles.push(match name {
                Ok(name) => self.grants(&name, &identity.tags).await.map(|grants| Role { name, grants }),
                Err(why) => Err(why),
            });
        }
        roles
    }

    /// The role as the plan leaves it, if it is ours.
    fn planned(&self, name: &str) -> Option<&'a RoleSpec> {
        let own = self.intent.own_role.as_ref().filter(|_| self.intent.role_arn.as_deref().map(iam_name) == Some(name));
        own.or_else(|| self.observed.pools.iter().find(|pool| pool.names.role.as_deref() == Some(name))?.role.as_ref())
    }

    async fn grants(&mut self, name: &str, tags: &BTreeMap<String, String>) -> Known<Option<Grants>> {
        let live = &self.observed.live;
        let planned = self.planned(name);
        let (spec, inline) = match planned {
            // Inline policies that others add to our roles stay, and only `drift` looks for them.
            Some(spec) => match live.inline_policy_names.get(name) {
                Some(names) => (spec.clone(), Ok(names.clone())),
                None if self.thorough => (spec.clone(), known(self.cloud.iam().inline_policy_names(name).await)),
                None => (spec.clone(), Ok(BTreeSet::new())),
            },
            None => match known(self.cloud.iam().foreign_role(name).await)? {
                Some(role) => (role.spec, known(self.cloud.iam().inline_policy_names(name).await)),
                None => return Ok(None),
            },
        };
        let mut policies = vec![Ok(spec.inline_policy)];
        policies.extend(inline.as_ref().err().cloned().map(Err));
        for policy in inline.iter().flatten().filter(|policy| planned.is_none() || *policy != INLINE_POLICY) {
            policies.push(match self.spend(1) {
                Ok(()) => known(self.cloud.iam().inline_policy(name, policy).await).map(Option::unwrap_or_default),
                Err(why) => Err(why),
            });
        }
        let boundary = match &spec.permissions_boundary {
            Some(arn) => Some(self.managed(arn).await),
            None => None,
        };
        for arn in &spec.managed_policies {
            policies.push(self.managed(arn).await);
        }
        Ok(Some(Grants { policies, boundary, principal_tags: tags.clone() }))
    }

    async fn managed(&mut self, arn: &str) -> Known<PolicyDocument> {
        let of_aws = arn.split_once(":iam::aws:policy/").map(|(_, name)| name);
        if let Some((_, actions)) = NODE_POLICIES.iter().find(|(name, _)| of_aws == Some(name)) {
            let allow = |action: &&str| Statement {
                actions: [(*action).into()].into(),
                resources: ["*".to_owned()].into(),
                ..Statement::default()
            };
            return Ok(PolicyDocument::new(actions.iter().map(allow)));
        }
        if let Some(policy) = self.managed.get(arn) {
            return policy.clone();
        }
        self.spend(2)?;
        let read = known(self.cloud.iam().managed_policy(arn).await);
        let policy = read.and_then(|policy| policy.ok_or_else(|| format!("there is no policy {arn}")));
        self.managed.entry(arn.to_owned()).or_insert(policy).clone()
    }

    fn spend(&mut self, calls: usize) -> Known<()> {
        let left = self.calls_left.checked_sub(calls);
        self.calls_left =
            left.ok_or("its role has more policies than a plan reads; `poolwright drift` reads them all")?;
        Ok(())
    }
}
