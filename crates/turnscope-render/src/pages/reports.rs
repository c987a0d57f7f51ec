//! Which page each report has.

use turnscope_core::api::accounting::AccountingReport;
use turnscope_core::api::analyze::AnalyzeReport;
use turnscope_core::api::compare::CompareReport;
use turnscope_core::api::study::planning::StudyPlan;
use turnscope_core::api::study::{Judgement, Judgements, StudyReport};
use turnscope_core::rates::RatesReport;
use turnscope_core::usage::{RunList, UsageReport};

use super::comparison::{compare, study};
use super::inputs::analyze;
use super::page::Page;
use super::run::run;
use crate::{AdviceView, DiffView, LimitsView, Render, RunView};

pub trait ToPage {
    fn page(&self) -> Page;
}

impl ToPage for AccountingReport {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &self.limitations)
    }
}

impl ToPage for AnalyzeReport {
    fn page(&self) -> Page {
        analyze(self)
    }
}

impl ToPage for CompareReport {
    fn page(&self) -> Page {
        compare(self)
    }
}

impl ToPage for RatesReport {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &[])
    }
}

impl ToPage for RunView<'_> {
    fn page(&self) -> Page {
        run(self.report)
    }
}

impl ToPage for Judgement {
    fn page(&self) -> Page {
        study(self)
    }
}

impl ToPage for StudyReport {
    fn page(&self) -> Page {
        Judgement::strict(self.clone()).page()
    }
}

impl ToPage for Judgements {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &self.candidates[0].report.limitations)
    }
}

impl ToPage for StudyPlan {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &[])
    }
}

impl ToPage for UsageReport {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &[])
    }
}

impl ToPage for LimitsView {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &[])
    }
}

impl ToPage for RunList {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &[])
    }
}

impl ToPage for AdviceView<'_> {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &[])
    }
}

impl ToPage for DiffView<'_> {
    fn page(&self) -> Page {
        self.document().page(Default::default(), &[])
    }
}
