//! The user's subnet, which we only read.

use azure::Azure;

use super::json::{items, text};
use crate::error::{Error, Result};
use crate::spec::SubnetId;

/// The subnet's address ranges.
pub async fn prefixes(azure: &Azure, subnet: &SubnetId) -> Result<Vec<String>> {
    let Some(found) = azure.at(&**subnet).get().await? else {
        return Err(Error::attribute("subnet_id", "The subnet does not exist", format!("Azure has no {subnet}.")));
    };
    let properties = &found["properties"];
    let all = items(&properties["addressPrefixes"]).iter().chain([&properties["addressPrefix"]]);
    let mut prefixes: Vec<_> = all.filter_map(|prefix| prefix.as_str()).filter(|p| !p.contains(':')).collect();
    prefixes.sort_unstable();
    prefixes.dedup();
    Ok(prefixes.into_iter().map(str::to_owned).collect())
}

/// The subnet's region. Only its network tells it, and a caller may have rights on the subnet alone.
pub async fn location(azure: &Azure, subnet: &SubnetId) -> Result<Option<String>> {
    match azure.at(subnet.network()).get().await {
        Err(error) if error.is_forbidden() => Ok(None),
        network => Ok(network?.map(|network| text(&network, "location").to_owned())),
    }
}
