//! What one row spent, on its provider and on its graders.

use std::sync::Arc;

use turnscope_core::run::{Call, Extent, Purpose, Refusal, Setting, Tokens};

use crate::read::loose::Loose;
use crate::read::tolerant::List;
use crate::{inclusion, provider};

/// Providers that are the user's own code or address. The rest of such an id is a path, and no
/// model.
const OWN_PROVIDERS: [&str; 10] =
    ["file", "exec", "python", "golang", "ruby", "package", "http", "https", "ws", "webhook"];

loose_struct! {
    pub struct Row {
        provider, prompt_id = "promptId", vars, repeat_index = "repeatIndex",
        test_index = "testIdx", success, score,
        failure_reason = "failureReason", error, cost, latency_ms = "latencyMs";
        test_case = "testCase": TestCase<'a>, response: Option<Response<'a>>,
        usage = "tokenUsage": Option<TokenUsage<'a>>,
        grading = "gradingResult": Grading<'a>
    }
}

loose_struct! {
    pub struct TestCase { description, threshold, assertions = "assert"; options: TestOptions<'a> }
}
loose_struct! { pub struct TestOptions { provider, rubric = "rubricPrompt" } }
loose_struct! {
    pub struct Response { cached, error; usage = "tokenUsage": Option<TokenUsage<'a>> }
}
loose_struct! {
    pub struct Grading {
        reason;
        usage = "tokensUsed": TokenUsage<'a>, metadata: GradingMarks<'a>,
        parts = "componentResults": List<Grading<'a>>
    }
}
loose_struct! { pub struct GradingMarks { grader_error = "graderError" } }

loose_struct! { pub struct Provider { id, label } }

loose_struct! {
    pub struct TokenUsage {
        prompt, completion, cached, total, requests = "numRequests";
        details = "completionDetails": Details<'a>, assertions: Option<Box<TokenUsage<'a>>>,
        incurred = "incurredTokenUsage": Option<Box<TokenUsage<'a>>>
    }
}

loose_struct! {
    pub struct Details {
        reasoning, cache_read = "cacheReadInputTokens", cache_write = "cacheCreationInputTokens"
    }
}

pub struct Spend {
    pub calls: Vec<Call>,
    pub refusal: Option<Refusal>,
    /// The row's own request was made in this evaluation, and is among these.
    pub is_whole: bool,
    pub claimed_usd: Option<f64>,
}

impl Grading<'_> {
    /// A model that was to grade gave no answer.
    pub fn has_failed(&self) -> bool {
        self.metadata.grader_error.is_true() || self.parts.iter().any(Self::has_failed)
    }
}

impl Row<'_> {
    /// Versions without `failureReason` also put a failed assertion under the row's `error`, but
    /// not the response's.
    pub fn has_error(&self) -> bool {
        match (self.failure_reason.count(), &self.response) {
            (Some(reason), _) => reason == 2,
            (None, Some(response)) => response.error.is_present(),
            (None, None) => self.error.is_present(),
        }
    }

    /// The reply came from promptfoo's own cache, and was not billed again.
    pub fn is_replayed(&self) -> bool {
        self.response.as_ref().is_some_and(|response| response.cached.is_true())
            || self.listed_usage().is_some_and(TokenUsage::is_all_cached)
    }

    /// Some of its several requests were, so its total has more than was paid for.
    pub fn is_partly_replayed(&self) -> bool {
        self.listed_usage().is_some_and(|listed| {
            let paid = listed.incurred.as_deref().unwrap_or(listed);
            let count = |count: Loose| count.sum().unwrap_or(0);
            let replayed = count(listed.cached).saturating_sub(count(listed.details.cache_read));
            replayed > 0
                && count(paid.prompt) + count(paid.completion) + replayed <= count(listed.total)
        })
    }

    /// Before version 0.121 only the response had the usage.
    fn listed_usage(&self) -> Option<&TokenUsage<'_>> {
        let responses = self.response.as_ref().and_then(|response| response.usage.as_ref());
        let own = self.usage.as_ref();
        own.filter(|own| own.has_counts()).or(responses.filter(|usage| usage.has_counts())).or(own)
    }
}

impl Spend {
    pub fn of(row: &Row, id: &str, at_ms: Option<i64>) -> Self {
        let incurred = row.usage.as_ref().and_then(|usage| usage.incurred.as_deref());
        let setting = setting(row.provider);
        let failed = row.has_error();
        let own = match (incurred, row.listed_usage()) {
            (Some(incurred), _) => incurred.call(id.into(), setting, at_ms),
            _ if row.is_replayed() => None,
            (None, Some(listed)) => listed.call(id.into(), setting, at_ms),
            // promptfoo's own `echo` is the one provider that is known to call nothing.
            (None, None) if provider_id(row.provider) == "echo" => None,
            (None, None) => Some(Call::new(id, setting, at_ms, Tokens::default())),
        };
        let claimed_usd = row.cost.number().filter(|&cost| cost > 0.0 && !row.is_replayed());
        let mut own = own.map(|call| Call { failed, claimed_usd, ..call });
        let was_refused = |call: &mut Call| {
            failed
                && call.tokens.known() == 0
                && row.error.text().is_some_and(|said| provider::shows_refusal(&said))
        };
        let refusal =
            own.take_if(was_refused).map(|call| Refusal::new(call.id, call.setting, at_ms));

        let graders = match incurred.or(row.usage.as_ref()) {
            Some(usage) => usage.assertions.as_deref(),
            None => Some(&row.grading.usage),
        };
        let grader = self::setting(row.test_case.options.provider);
        let graded = graders.and_then(|usage| usage.call(format!("{id}/grader"), grader, at_ms));
        Self {
            is_whole: !row.is_replayed()
                && !row.is_partly_replayed()
                && (own.is_some() || refusal.is_some()),
            calls: own
                .into_iter()
                .chain(graded.map(|call| Call { purpose: Purpose::Evaluation, ..call }))
                .collect(),
            refusal,
            claimed_usd,
        }
    }
}

impl TokenUsage<'_> {
    fn has_counts(&self) -> bool {
        [self.prompt, self.completion, self.total].iter().any(|count| count.sum() > Some(0))
    }

    /// On a replay, `cached` is the reply's whole total.
    fn is_all_cached(&self) -> bool {
        self.cached.sum() > Some(0) && self.cached.sum() >= self.total.sum()
    }

    fn call(&self, id: String, setting: Arc<Setting>, at_ms: Option<i64>) -> Option<Call> {
        let requests = self.requests.count();
        if self.is_all_cached() || !(self.has_counts() || requests > Some(0)) {
            return None;
        }
        let tokens = self.tokens(&setting);
        let extent = match requests {
            None | Some(1) => Extent::Single,
            Some(0) => Extent::Uncounted,
            Some(calls) => Extent::Sum(calls as u32),
        };
        Some(Call { extent, ..Call::new(id, setting, at_ms, tokens) })
    }

    fn tokens(&self, setting: &Setting) -> Tokens {
        let Details { reasoning, cache_read, cache_write, .. } = &self.details;
        let mut tokens = Tokens {
            input: self.prompt.sum(),
            output: self.completion.sum(),
            cache_read: cache_read.sum(),
            cache_write: cache_write.sum(),
            reasoning: reasoning.sum(),
            provisional: false,
        };
        // Zeros for a request that was made are counts that nobody reported.
        if tokens.known() == 0 {
            return Tokens::default();
        }
        let mut total = self.total.sum();
        if setting.provider.as_deref() == Some("google") {
            // Google's providers give the provider's own cache reads as `cached`, and may give
            // thinking only in the total.
            tokens.cache_read = tokens.cache_read.max(self.cached.sum());
            tokens.reasoning =
                tokens.reasoning.filter(|&count| count > 0 || total <= Some(tokens.known()));
        } else {
            // In a sum over several requests, the total also has those that were replayed.
            total = total.map(|total| total.saturating_sub(self.cached.sum().unwrap_or(0)));
        }
        inclusion::by_total(tokens, total, setting.model.as_deref().unwrap_or_default())
    }
}

/// A provider is given as text or as an object.
fn provider_id(provider: Loose<'_>) -> std::borrow::Cow<'_, str> {
    provider.text().or(Provider::of(provider).id.text()).unwrap_or_default()
}

/// From an id such as `anthropic:messages:claude-sonnet-4-5`.
fn setting(provider: Loose) -> Arc<Setting> {
    let id = provider_id(provider);
    // Some versions write OpenRouter's ids without its own name, as `MAKER/MODEL`.
    if id
        .split(':')
        .next()
        .is_some_and(|start| start.split('/').count() == 2 && !start.starts_with(['.', '/']))
    {
        return Setting { model: Some(id.into()), ..Setting::default() }.into();
    }
    let Some((provider, rest)) =
        id.split_once(':').filter(|(provider, _)| !OWN_PROVIDERS.contains(provider))
    else {
        return Arc::default();
    };
    let apis = ["messages:", "chat:", "responses:", "completion:", "converse:"];
    let model = apis.iter().find_map(|api| rest.strip_prefix(api)).unwrap_or(rest);
    Setting {
        provider: provider::provider(provider),
        model: Some(model.into()),
        ..Setting::default()
    }
    .into()
}
