//! One thread, readied for everything that is asked of it.

use crate::caching::{Continuation, continuations};
use crate::meter::{Meter, UnitRates};
use crate::run::Thread;

pub struct Examined<'r> {
    pub thread: &'r Thread,
    /// The meter's class for each call.
    pub classes: Vec<usize>,
    pub steps: Vec<Continuation<'r>>,
}

impl<'r> Examined<'r> {
    /// `None` if the selection holds none of its calls.
    pub fn new(thread: &'r Thread, meter: &mut Meter) -> Option<Self> {
        let mut classes = meter.classes(&thread.calls);
        // A call without a price counts for nothing, and so is no occurrence of anything.
        for class in classes.iter_mut().filter(|class| meter.rates(**class).are_zero()) {
            *class = Meter::OUTSIDE;
        }

        let is_selected = classes.iter().any(|&class| class != Meter::OUTSIDE);
        is_selected.then(|| Self { thread, classes, steps: continuations(&thread.calls).collect() })
    }

    pub fn holds(&self, step: &Continuation) -> bool {
        self.classes[step.position] != Meter::OUTSIDE
    }

    /// The steps that the selection holds, with their rates.
    pub fn selected<'e>(
        &'e self,
        meter: &'e Meter,
    ) -> impl Iterator<Item = (&'e Continuation<'r>, &'e UnitRates)> {
        let steps = self.steps.iter().filter(|step| self.holds(step));
        steps.map(|step| (step, meter.rates(self.classes[step.position])))
    }
}
