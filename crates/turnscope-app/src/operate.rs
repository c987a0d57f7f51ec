//! `analyze` and `account`, on their own request or on any run that can be imported.

use anyhow::Result;
use turnscope_core::api::accounting::{AccountingReport, AccountingRequest, Depth, account_for};
use turnscope_core::api::analyze::{AnalyzeReport, AnalyzeRequest};
use turnscope_core::api::normalize::{self, Repriced};
use turnscope_core::priced::PricedRun;
use turnscope_core::reconcile::Unattributed;
use turnscope_core::request::Operation;
use turnscope_core::run::{Diagnostic, Run};
use turnscope_import::{EVENTS, Producer};

use crate::choose::{Pick, require_single_calls};
use crate::files;
use crate::logs::Logs;
use crate::rate_choice::RateChoice;
use crate::remote::Service;

pub enum Input<O> {
    Request(O),
    Run(Box<Run>),
}

pub struct Operating<'a> {
    pub service: Service<'a>,
    pub pricing: RateChoice,
    /// Includes the tools that were chosen.
    pub with_tools: bool,
}

impl Operating<'_> {
    fn is_local(&self) -> bool {
        self.service.origin.is_none()
    }

    /// `own` is the producer of the operation's own request.
    pub fn read<O: Operation>(
        &self,
        logs: &Logs,
        own: &Producer,
        pick: &Pick,
    ) -> Result<(Input<O>, Vec<Diagnostic>)> {
        if let Some(source) = logs.only(own) {
            return Ok((Input::Request(files::parse(source)?), Vec::new()));
        }
        // Only a local accounting can take a sum of calls.
        let takes_sums = *own == EVENTS && self.is_local();
        let unattributed = if takes_sums { Unattributed::Counts } else { Unattributed::LeftOut };
        let (run, diagnostics) = logs.one_run(pick, unattributed)?;
        if !self.is_local() {
            require_single_calls(&run)?;
        }
        Ok((Input::Run(run.into()), diagnostics))
    }

    /// `unpriced` is told why no three rates are exact, if none are.
    pub fn analyze(
        &self,
        input: Input<AnalyzeRequest>,
        unpriced: fn(&str),
    ) -> Result<AnalyzeReport> {
        let (mut trace, run) = match input {
            Input::Request(trace) => (trace, None),
            Input::Run(run) => (normalize::to_trace(&run, self.with_tools)?, Some(run)),
        };
        let rates = self.pricing.load()?;
        if !self.is_local() {
            // The server will see no content, so only this machine can hold it against the
            // fingerprints.
            trace.run()?;
            trace.strip_content();
        }
        if !self.pricing.replaces(trace.pricing.is_some(), &rates) {
            return self.service.run(&trace);
        }
        let pricing = rates.currency().and_then(|_| {
            let found = normalize::three_rates(&trace, run.as_deref(), &rates);
            found.inspect_err(|reason| unpriced(reason)).ok()
        });
        if self.is_local() {
            return Ok(trace.analyze_at(pricing.as_ref(), rates.attribution())?);
        }
        Repriced::trace(trace, pricing, &rates).analyze(|trace| self.service.run(trace))
    }

    pub fn account(&self, input: Input<AccountingRequest>) -> Result<AccountingReport> {
        let rates = self.pricing.load()?;
        let answer = |request: &AccountingRequest| self.service.run(request);
        match input {
            Input::Run(run) => {
                let priced = PricedRun::new(&run, &mut rates.pricer());
                if !self.is_local() {
                    return Repriced::run(&priced, self.with_tools)?.account(answer);
                }
                Ok(account_for(&priced, if self.with_tools { Depth::Tools } else { Depth::Calls })?)
            }
            Input::Request(request)
                if !self.pricing.replaces(request.rate_catalog.is_some(), &rates) =>
            {
                answer(&request)
            }
            Input::Request(request) if self.is_local() => Ok(request.account_at(&rates)?),
            Input::Request(request) => Repriced::events(request, &rates)?.account(answer),
        }
    }
}
