//! Roles, instance profiles, access entries and Pod Identity associations.

use super::*;

pub async fn a_role_reads_back_as_written(cloud: &impl Cloud, seed: &Seed) {
    populate(cloud, seed).await;
    let bare = RoleSpec { path: "/".into(), trust_policy: trust("eks.amazonaws.com"), ..RoleSpec::default() };
    let statement = r#"{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::a+b/100%25 é/*"}"#;
    let inline_policy =
        PolicyDocument::parse(&format!(r#"{{"Version": "2012-10-17", "Statement": {statement}}}"#)).unwrap();
    let team = Tags::from([("team".to_owned(), String::new())]);
    iam(cloud, seed, "web", IamWrite::SetTrustPolicy(bare.trust_policy.clone())).await;
    iam(cloud, seed, "web", IamWrite::SetBoundary(some(WORKER_POLICY))).await;
    iam(cloud, seed, "web", IamWrite::AttachPolicy(WORKER_POLICY.into())).await;
    iam(cloud, seed, "web", IamWrite::PutInlinePolicy(inline_policy.clone())).await;
    iam(cloud, seed, "web", IamWrite::TagRole(team.clone())).await;
    iam(cloud, seed, "web", IamWrite::UntagRole(set(&["poolwright/owner"]))).await;
    let role = cloud.iam().role(&seed.name("web")).await.unwrap().unwrap();
    let (permissions_boundary, managed_policies) = (some(WORKER_POLICY), set(&[WORKER_POLICY]));
    assert_eq!(role.spec, RoleSpec { permissions_boundary, managed_policies, inline_policy, ..bare.clone() });
    assert_eq!(role.tags, team);
    assert_eq!(cloud.iam().inline_policy_names(&seed.name("web")).await, Ok(set(&[INLINE_POLICY])));

    iam(cloud, seed, "web", IamWrite::SetBoundary(None)).await;
    iam(cloud, seed, "web", IamWrite::DetachPolicy(WORKER_POLICY.into())).await;
    iam(cloud, seed, "web", IamWrite::DeleteInlinePolicy(INLINE_POLICY.into())).await;
    assert_eq!(cloud.iam().role(&seed.name("web")).await.unwrap().unwrap().spec, bare);
}

pub async fn profiles_are_listed_by_their_exact_path(cloud: &impl Cloud, seed: &Seed) {
    let role = populate(cloud, seed).await;
    let pools = format!("/{}/", seed.name("pools"));
    for (name, path) in [("ours", pools.clone()), ("deeper", format!("{pools}below/"))] {
        iam(cloud, seed, name, IamWrite::CreateProfile { path, tags: owner("us") }).await;
    }
    iam(cloud, seed, "ours", IamWrite::AddRoleToProfile(seed.name("web"))).await;
    let mut profile = cloud.iam().profile(&seed.name("ours")).await.unwrap().unwrap();
    assert_eq!((profile.tags.take(), &profile.role_arn), (Some(owner("us")), &Some(role)));
    assert_eq!(cloud.iam().profiles(&pools).await, Ok(vec![profile]));
    iam(cloud, seed, "ours", IamWrite::RemoveRoleFromProfile(seed.name("web"))).await;
    assert_eq!(cloud.iam().profile(&seed.name("ours")).await.unwrap().unwrap().role_arn, None);
}

pub async fn an_access_entry_comes_and_goes(cloud: &impl Cloud, seed: &Seed) {
    let (principal, cluster) = (populate(cloud, seed).await, &seed.cluster);
    let details = AccessEntryDetails { kind: "EC2_LINUX".into(), tags: owner("us") };
    assert_eq!(cloud.eks().access_entry(cluster, &principal).await, Ok(Some(details)));
    assert!(cloud.eks().access_entries(cluster).await.unwrap().contains(&principal));
    send(cloud, seed, &Write::DeleteAccessEntry { cluster: cluster.clone(), principal: principal.clone() })
        .await
        .unwrap();
    assert!(!cloud.eks().access_entries(cluster).await.unwrap().contains(&principal));
}

pub async fn an_association_comes_and_goes(cloud: &impl Cloud, seed: &Seed) {
    let (role_arn, cluster) = (populate(cloud, seed).await, &seed.cluster);
    iam(cloud, seed, "web", IamWrite::SetTrustPolicy(trust("pods.eks.amazonaws.com"))).await;
    let create = Write::CreateAssociation { cluster: cluster.clone(), role_arn: role_arn.clone(), tags: owner("us") };
    send(cloud, seed, &create).await.unwrap();
    assert_eq!(send(cloud, seed, &create).await.map_err(|error| error.kind), Err(ErrorKind::Refused));
    let found = cloud.eks().association(cluster).await.unwrap().unwrap();
    assert_eq!((found.role_arn, found.tags), (role_arn, owner("us")));
    let delete = Write::DeleteAssociation { cluster: cluster.clone(), id: found.id };
    assert_eq!(
        [send(cloud, seed, &delete).await, send(cloud, seed, &delete).await],
        [Ok(Written::Done), Ok(Written::Done)]
    );
    assert_eq!(cloud.eks().association(cluster).await, Ok(None));
}
