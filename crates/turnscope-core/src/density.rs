//! How many tokens a text is, where no count says so.

use crate::run::{Call, Name, Run};

/// The bytes of a token in the replies of older models. Newer ones come to about 2.3.
const USUAL_BYTES: f64 = 3.3;
/// The usual figure weighs as much as this many tokens of a run's own.
const USUAL_WEIGHT: f64 = 1000.0;
/// No tokenizer has a token of over this many bytes on average, so a count that implies it is cut.
const MOST_BYTES: u64 = 10;

/// The bytes of a token for each of a run's models, from the replies that have a final count.
#[derive(Default)]
pub struct Densities<'r>(Vec<Sample<'r>>);

struct Sample<'r> {
    model: &'r Option<Name>,
    bytes: u64,
    tokens: u64,
}

#[derive(Clone, Copy)]
pub struct Density(f64);

/// Whether its output count is from before the reply ended. A session's totals may have made up
/// for that in the bill.
pub fn is_cut(call: &Call) -> bool {
    let too_few = |output: u64| output * MOST_BYTES < call.reply_bytes.into();
    call.reply_bytes > 0 && (call.tokens.provisional || call.tokens.output.is_some_and(too_few))
}

impl<'r> Densities<'r> {
    pub fn of(run: &'r Run) -> Self {
        let mut samples: Vec<Sample> = Vec::new();
        for call in run.calls().filter(|call| call.reply_bytes > 0 && !is_cut(call)) {
            let model = &call.setting.model;
            let position = samples.iter().rposition(|sample| sample.model == model);
            let position = position.unwrap_or_else(|| {
                samples.push(Sample { model, bytes: 0, tokens: 0 });
                samples.len() - 1
            });
            samples[position].bytes += u64::from(call.reply_bytes);
            samples[position].tokens += call.tokens.output.unwrap_or(0);
        }
        Self(samples)
    }

    pub fn of_call(&self, call: &Call) -> Density {
        let sample = self.0.iter().find(|sample| *sample.model == call.setting.model);
        sample.map_or(Density::USUAL, |sample| {
            let bytes = sample.bytes as f64 + USUAL_BYTES * USUAL_WEIGHT;
            // Reasoning that a log hides would make every text seem dense.
            Density((bytes / (sample.tokens as f64 + USUAL_WEIGHT)).max(2.0))
        })
    }

    /// The output that the call had, or is estimated to have had.
    pub fn output(&self, call: &Call) -> u64 {
        let logged = call.tokens.output.unwrap_or(0);
        if is_cut(call) {
            self.of_call(call).tokens(call.reply_bytes.into()).max(logged)
        } else {
            logged
        }
    }
}

impl Density {
    pub const USUAL: Self = Self(USUAL_BYTES);

    pub fn tokens(self, bytes: u64) -> u64 {
        (bytes as f64 / self.0).round() as u64
    }
}
