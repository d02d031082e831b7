//! A rollout's two writes: creating and deleting a named VM. `resize` would race with cluster-autoscaler, and would
//! choose the VM itself.

use serde_json::json;

use super::Gce;
use super::client::UPDATE_GROUP;
use super::shape::Mig;
use super::wire::Managed;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::Lifecycle;
use crate::model::write::GroupWrite;
use crate::ports::{Error, ErrorKind, Result};

impl Gce {
    /// Each write starts from a fresh read, so one that is repeated does only what is left of it.
    ///
    /// A VM in service is replaced under a new name, since a VM recreated under its old name would take over the
    /// cordoned Node. The replacement is requested first, so that a killed run leaves the group no smaller.
    pub async fn write(&self, group: &GroupName, write: &GroupWrite) -> Result<()> {
        let (id, delete) = match write {
            GroupWrite::EnterStandby(instance) => (instance, false),
            GroupWrite::Terminate { instance, decrement: false } => (instance, true),
            GroupWrite::Terminate { instance, decrement: true } => return self.remove(group, instance).await,
            _ => return Err(refusal(group.as_str(), "poolwright only replaces the VMs of a managed instance group")),
        };
        let mig = self.mig(group.as_str()).await?;
        let Some((mig, instance, state)) = mig.as_ref().and_then(|mig| member(mig, id)) else {
            return if delete { Ok(()) } else { Err(refusal(group.as_str(), &format!("{id} has left the group"))) };
        };
        match state {
            Lifecycle::Standby => {}
            Lifecycle::InService => {
                self.create_successor(mig, instance).await?;
                if self.state_now(group, id).await? == Some(Lifecycle::InService) {
                    return Err(unconfirmed("createInstances", &format!("{id} has no replacement")));
                }
            }
            _ => return Err(refusal(&mig.path, &format!("{id} is no longer in service"))),
        }
        if delete { self.delete(mig, instance, id).await } else { Ok(()) }
    }

    /// Deletes a VM in any state, and so lowers the group's size. A VM that it was to replace is in service again.
    async fn remove(&self, group: &GroupName, id: &InstanceId) -> Result<()> {
        match self.mig(group.as_str()).await?.as_ref().and_then(|mig| member(mig, id)) {
            Some((mig, instance, _)) => self.delete(mig, instance, id).await,
            None => Ok(()),
        }
    }

    async fn delete(&self, mig: &Mig, instance: &Managed, id: &InstanceId) -> Result<()> {
        let Some(url) = &instance.instance else {
            let why = format!("{} has no zone yet, and a VM is deleted by its zone and name", instance.name);
            return Err(Error::new(ErrorKind::Unavailable, UPDATE_GROUP, why));
        };
        let body = json!({ "instances": [url], "skipInstancesOnValidationError": true });
        self.client.change(&mig.path, "deleteInstances", body).await?;
        match self.state_now(&mig.path.as_str().into(), id).await? {
            Some(_) => Err(unconfirmed("deleteInstances", &format!("{id} is not being deleted"))),
            None => Ok(()),
        }
    }

    /// Reads the VM's state again: a finished operation has only scheduled its work, and may have skipped the VM.
    async fn state_now(&self, group: &GroupName, id: &InstanceId) -> Result<Option<Lifecycle>> {
        Ok(self.mig(group.as_str()).await?.and_then(|mig| member(&mig, id).map(|(.., state)| state)))
    }

    async fn create_successor(&self, mig: &Mig, instance: &Managed) -> Result<()> {
        // The group's settings may have changed since the plan.
        if let Some(why) = mig.obstacle() {
            return Err(refusal(&mig.path, why));
        }
        let body = json!({ "instances": [{ "name": mig.successor_of(instance) }] });
        self.client.change(&mig.path, "createInstances", body).await
    }
}

/// `None` for a VM that has left the group, or is leaving it.
fn member<'a>(mig: &'a Mig, id: &InstanceId) -> Option<(&'a Mig, &'a Managed, Lifecycle)> {
    // A name is unique in its group, and the zone may have been chosen since the id was read.
    let name = id.as_str().rsplit('/').next()?;
    let instance = mig.instances.iter().find(|it| it.name == name)?;
    Some((mig, instance, mig.state(instance))).filter(|(.., state)| *state != Lifecycle::Leaving)
}

fn unconfirmed(method: &str, but: &str) -> Error {
    Error::new(ErrorKind::Unavailable, UPDATE_GROUP, format!("{method} is done, but {but}"))
}

fn refusal(group: &str, why: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("changing {group}"), why)
}
