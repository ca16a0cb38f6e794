//! What the handlers of files may consult about the run.

use crate::sandbox::boundary::Boundary;
use crate::sandbox::boundary::home::VirtualHome;
use crate::sandbox::plan::broker_features::BrokerFeatures;
use crate::sandbox::trace::Trace;

pub(in crate::sandbox::broker) struct Setting<'a> {
    pub boundary: &'a Boundary,
    pub features: BrokerFeatures,
    pub virtual_home: Option<&'a VirtualHome>,
    pub trace: &'a Trace,
}
