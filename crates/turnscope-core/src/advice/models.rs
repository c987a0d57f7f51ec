//! What subagents and helpers spent, and what the same tokens cost on a cheaper model.

use std::sync::Arc;

use itertools::Itertools;

use super::cause::Cause;
use super::controls::Controls;
use super::examined::Examined;
use super::findings::{Circumstances, InRun, Outcome, Replay, Spend};
use crate::meter::Meter;
use crate::run::{Call, Purpose, Run, Setting};

pub fn examine<'r>(
    thread: &Examined<'r>,
    run: &Run,
    controls: &Controls,
    meter: &mut Meter,
    found: &mut InRun<'r>,
) {
    // A fork reads its parent's cache, which another model could not.
    let is_subagent =
        thread.thread.subagent.is_some() && !thread.thread.calls[0].inherits_history();
    let calls = thread.thread.calls.iter().zip(&thread.classes).filter(|&(call, &class)| {
        class != Meter::OUTSIDE
            && call.is_single()
            && (is_subagent || call.purpose == Purpose::Helper)
    });
    for alike in calls.collect_vec().chunk_by(|(a, _), (b, _)| a.setting.model == b.setting.model) {
        let (first, _) = alike[0];
        let Some(model) = &first.setting.model else { continue };
        // Without a list of models, only the run's main one is known to have smaller ones below it.
        if controls.cheaper_models.is_empty()
            && run.calls().next().is_some_and(|main| main.setting.model != first.setting.model)
        {
            continue;
        }
        let cause = Cause::DearModel(model.clone());
        let mut spend = Spend::default();
        for &(call, &class) in alike {
            spend +=
                Spend { tokens: call.tokens.known(), cost: meter.rates(class).cost(&call.total()) };
        }
        for &other in controls.cheaper_models {
            let setting =
                Arc::new(Setting { model: Some(other.into()), ..Setting::clone(&first.setting) });
            let costs = alike.iter().map(|&(call, _)| {
                let moved = Call {
                    id: Default::default(),
                    setting: setting.clone(),
                    context: None,
                    ..*call
                };
                Some(meter.rates_of(&moved))
                    .filter(|rates| rates.output > 0.0)
                    .map(|rates| rates.cost(&call.total()))
            });
            let saved = costs.sum::<Option<f64>>().map_or(0.0, |cost| spend.cost - cost);
            found.replay(cause.clone(), Replay::Model(other), Outcome::saving(saved));
        }
        let target = thread.thread.subagent.clone();
        found.note(cause, first, spend, Circumstances { target, ..Circumstances::default() });
    }
}
