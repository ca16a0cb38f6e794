//! What the handlers of files may consult about the run.

use crate::sandbox::{
    boundary::{Boundary, home::VirtualHome},
    plan::broker_features::BrokerFeatures,
    trace::Trace,
};

pub(in crate::sandbox::broker) struct Setting<'a> {
    pub boundary: &'a Boundary,
    pub features: BrokerFeatures,
    pub virtual_home: Option<&'a VirtualHome>,
    pub trace: &'a Trace,
}
