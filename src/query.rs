//! A SQL session on a lake, with a user's own tables and parameters.

use std::sync::Arc;

use anyhow::{Context, Result};
use endolake_cluster::{Address, Cluster};
use endolake_ingest::read_table;
use endolake_io::Location;
use endolake_lake::Lake;
use endolake_metrics::sql::{Catalog, Remote};

use crate::neighbours::similar_frames;

#[derive(Default)]
pub struct QueryOptions {
    pub tables: Vec<(String, Location)>,
    pub parameters: Vec<(String, String)>,
    pub cluster: Option<Address>,
}

pub fn catalog(lake: &Lake, options: &QueryOptions) -> Result<Catalog> {
    let cluster = options.cluster.as_ref().map(Cluster::connect).transpose()?;
    let mut catalog = Catalog::new(lake, cluster.map(|cluster| Arc::new(cluster) as Arc<dyn Remote>));
    catalog.add_function("similar_frames", similar_frames);
    for (name, file) in &options.tables {
        catalog.add_table(name, read_table(file).with_context(|| format!("the table `{name}`"))?)?;
    }
    options.parameters.iter().try_for_each(|(name, value)| catalog.set_parameter(name, value))?;
    Ok(catalog)
}
