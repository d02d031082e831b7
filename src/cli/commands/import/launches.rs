//! Looks up what live groups' templates name: the image behind a parameter, and what EC2 no longer has.

use std::collections::BTreeSet;

use crate::import::live::Fleet;
use crate::model::image::ALIAS;
use crate::ports::{CloudRead, Result, if_allowed};

pub async fn complete(cloud: &dyn CloudRead, Fleet { groups, facts, .. }: &mut Fleet) -> Result<()> {
    let launched = || groups.iter().filter_map(|found| found.template.as_ref());
    let names = launched().filter_map(|data| Some(data.image_id.as_ref()?.strip_prefix(ALIAS)?.to_owned())).collect();
    let values = if_allowed(cloud.lookups().parameters(&names).await)?;
    let ids = values.values().filter(|value| value.starts_with("ami-")).cloned().collect();
    let images = cloud.lookups().images(&ids).await?;
    let described = |(name, id)| Some((format!("{ALIAS}{name}"), images.get(id)?.clone()));
    facts.images.extend(values.iter().filter_map(described));

    let keys: BTreeSet<String> = launched().filter_map(|data| data.key_name.clone()).collect();
    facts.launch.missing_key_pairs = if_allowed(cloud.launching().key_pairs(&keys).await.map(|found| &keys - &found))?;
    let is_gone = |id: &&String| !facts.launch.security_group_tags.contains_key(*id);
    facts.launch.missing_security_groups =
        launched().flat_map(|data| &data.security_group_ids).filter(is_gone).cloned().collect();
    Ok(())
}
