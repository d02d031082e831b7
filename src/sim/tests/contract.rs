//! The behaviours that the AWS adapter is held to as well.

use crate::model::facts::{Account, ClusterFacts, Facts, Image, InstanceType};
use crate::ports::Clock;
use crate::sim::{Settings, Sim};
use crate::testing::contract::{Seed, cloud_contract};

fn start() -> (Sim, Seed, ()) {
    tokio::time::pause();
    let seed = Seed {
        subnets: ["subnet-a".into(), "subnet-b".into()],
        security_group: "sg-nodes".into(),
        image: "ami-seed".into(),
        cluster: "prod".into(),
        ..Seed::default()
    };
    let large = InstanceType { arch: "x86_64".into(), vcpus: 2, memory_mib: 8192, ..InstanceType::default() };
    let image =
        Image { name: "seed".into(), arch: "x86_64".into(), root_device: "/dev/xvda".into(), ..Image::default() };
    let facts = Facts {
        account: Account { id: "123456789012".into(), partition: "aws".into() },
        cluster: Some(ClusterFacts {
            assumed: false,
            version: "1.34".into(),
            endpoint: "https://prod.example.com".into(),
            certificate_authority: String::new(),
            service_cidr: Some("10.100.0.0/16".into()),
            security_group_id: None,
            access_entries: true,
            oidc_issuer: None,
        }),
        subnet_zones: seed.subnets.clone().map(|subnet| (subnet.clone(), format!("zone-of-{subnet}"))).into(),
        instance_types: ["m6i.large", "m5.large"].map(|name| (name.to_owned(), large.clone())).into(),
        images: [(seed.image.clone(), image)].into(),
        ..Facts::default()
    };
    let sim = Sim::new(Clock::starting_at(jiff::Timestamp::UNIX_EPOCH), &facts, Settings::default());
    sim.name_cluster(&seed.cluster);
    (sim, seed, ())
}

cloud_contract!(start());
