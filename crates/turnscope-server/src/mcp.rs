//! The MCP server, on standard input and output.

use std::io;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use turnscope_core::request::{self, Invalid, Limits};

use crate::operations::{ENDPOINTS, Endpoint};
use crate::schemas;

const SCHEMA_TOOL: &str = "turnscope_schema";
const NO_SUCH_TOOL: &str = "there is no such tool; tools/list names them";

type Answer = dyn Fn(Map<String, Value>) -> Result<Value, Invalid> + Send + Sync;

pub struct Tool {
    name: &'static str,
    summary: &'static str,
    /// What every client is sent, and so what every call of its model carries.
    listed_schema: Map<String, Value>,
    full_schema: Value,
    answer: Arc<Answer>,
}

impl Tool {
    /// A tool whose schema and checks both come from the type of its arguments.
    pub fn new<A: DeserializeOwned + JsonSchema>(
        name: &'static str,
        summary: &'static str,
        answer: impl Fn(A) -> Result<Value, Invalid> + Send + Sync + 'static,
    ) -> Self {
        let answer = move |arguments| {
            answer(request::parse(Value::Object(arguments).to_string().as_bytes(), Limits::Local)?)
        };
        let full_schema = schemas::accepted::<A>();
        Self {
            name,
            summary,
            listed_schema: outline(&full_schema, &full_schema, true),
            full_schema,
            answer: Arc::new(answer),
        }
    }

    fn operation(endpoint: &'static Endpoint) -> Self {
        // The parameters stand beside the request's own fields.
        let mut schema = (endpoint.request_schema)();
        let parameters = (endpoint.parameter_schemas)();
        parameters
            .iter()
            .for_each(|(name, parameter)| schema["properties"][name] = parameter.clone());
        let answer = move |mut arguments: Map<_, _>| {
            let given = parameters.keys().filter_map(|name| arguments.remove_entry(name)).collect();
            let report = (endpoint.answer)(
                Value::Object(arguments).to_string().as_bytes(),
                given,
                Limits::Local,
            )?;
            Ok(serde_json::from_slice(&report).expect("a report is JSON"))
        };
        let mut listed_schema = outline(&schema, &schema, false);
        listed_schema
            .insert("description".into(), format!("{SCHEMA_TOOL} gives the fields.").into());
        let summary = endpoint.summary.split_inclusive(". ").next().unwrap_or_default().trim_end();
        Self {
            name: endpoint.id,
            summary,
            listed_schema,
            full_schema: schema,
            answer: Arc::new(answer),
        }
    }

    /// The tool that gives the others' full schemas.
    fn schemas_of(tools: &[Self]) -> Self {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct Arguments {
            tool: String,
        }
        let schemas: Map<_, _> =
            tools.iter().map(|tool| (tool.name.into(), tool.full_schema.clone())).collect();
        Self::new(
            SCHEMA_TOOL,
            "The full JSON Schema of a tool's arguments.",
            move |Arguments { tool }| {
                schemas
                    .get(&tool)
                    .cloned()
                    .ok_or_else(|| Invalid::new("unknown_tool", NO_SUCH_TOOL))
            },
        )
    }

    fn description(&self) -> rmcp::model::Tool {
        let annotations = ToolAnnotations::new().read_only(true).open_world(false);
        rmcp::model::Tool::new(self.name, self.summary, self.listed_schema.clone())
            .with_annotations(annotations)
    }
}

/// A schema with only what a model needs in order to call a tool. `root` has its definitions.
fn outline(schema: &Value, root: &Value, with_descriptions: bool) -> Map<String, Value> {
    if let Some(named) =
        schema["$ref"].as_str().and_then(|path| root.pointer(path.trim_start_matches('#')))
    {
        return outline(named, root, false);
    }
    let inner = |schema| Value::Object(outline(schema, root, with_descriptions));
    let entries = schema.as_object().into_iter().flatten().filter_map(|(key, value)| {
        let kept = match (key.as_str(), value) {
            // An optional field is left out, and need not be null.
            ("type", Value::Array(types)) => types.first()?.clone(),
            ("type" | "enum" | "required", _) => value.clone(),
            ("description", _) if with_descriptions && schema != root => value.clone(),
            ("items", _) if with_descriptions => inner(value),
            ("properties", Value::Object(fields)) if with_descriptions => {
                fields.iter().map(|(name, field)| (name.clone(), inner(field))).collect()
            }
            _ => return None,
        };
        Some((key.clone(), kept))
    });
    entries.collect()
}

struct Tools(Vec<Tool>);

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("turnscope", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Null means unknown, never zero. Findings overlap, so never add \
                them into a saving. Reports on local runs use list prices; \
                the four operations on a request assume none.",
            )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.iter().map(Tool::description).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.0.iter().find(|tool| tool.name == call.name);
        let answer =
            tool.ok_or_else(|| ErrorData::invalid_params(NO_SUCH_TOOL, None))?.answer.clone();
        let answered =
            tokio::task::spawn_blocking(move || answer(call.arguments.unwrap_or_default())).await;
        // A refused request is the tool's answer, which the model can read and correct.
        Ok(CallToolResponse::Complete(
            match answered.map_err(|_| ErrorData::internal_error("the analysis failed", None))? {
                Ok(report) => CallToolResult::structured(report),
                Err(error) => CallToolResult::structured_error(json!({"error": error})),
            },
        ))
    }
}

/// Serves the four operations and `more` until the client closes standard input.
pub fn serve(more: Vec<Tool>) -> io::Result<()> {
    let mut tools: Vec<_> = more.into_iter().chain(ENDPOINTS.iter().map(Tool::operation)).collect();
    tools.push(Tool::schemas_of(&tools));
    let tools = Tools(tools);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tools.serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?.waiting().await?;
        Ok(())
    })
}
