//! The guides, examples and clients that `serve` hands out. Each is the file in this repository, built in.

use turnscope_server::Document;

const MARKDOWN: &str = "text/markdown; charset=utf-8";
const PYTHON: &str = "text/x-python; charset=utf-8";
const JSON: &str = "application/json";

/// In the repository the client loads the attribute table from the importer's folder. A download carries it inside.
fn client() -> String {
    let embed = |line: &str| match line.starts_with("TABLE_JSON = ") {
        true => format!("TABLE_JSON = r\"\"\"\n{}\"\"\"\n", turnscope_import::ATTRIBUTE_TABLE),
        false => format!("{line}\n"),
    };
    include_str!("../clients/turnscope.py").lines().map(embed).collect()
}

pub fn all() -> Vec<Document> {
    macro_rules! file {
        ($route:literal, $media_type:expr, $path:literal, $summary:literal) => {
            Document::new($route, $media_type, $summary, include_str!(concat!("../", $path)))
        };
    }
    vec![
        file!("guide", MARKDOWN, "docs/guide.md", "Import, analyze, measure and compare."),
        file!("evidence-guide", MARKDOWN, "docs/evidence.md", "Record a study from Python."),
        file!("accounting-guide", MARKDOWN, "docs/accounting.md", "The rules of accounting."),
        file!("study-guide", MARKDOWN, "docs/studies.md", "The rules of comparisons and studies."),
        file!("research", JSON, "examples/service/research.json", "Methods, their limits and their sources."),
        file!("example", JSON, "examples/service/trace.json", "A synthetic analyze request."),
        file!("examples/accounting", JSON, "examples/service/events.json", "A synthetic accounting request."),
        file!("examples/study", JSON, "examples/service/study.json", "A synthetic study request."),
        file!(
            "examples/quality-regression",
            JSON,
            "examples/service/quality-regression.json",
            "Published results: cheaper, but a task broke."
        ),
        file!(
            "examples/within-budget",
            JSON,
            "examples/service/within-budget.json",
            "Published results: all passed, and cheaper."
        ),
        file!(
            "examples/cost-regression",
            JSON,
            "examples/service/cost-regression.json",
            "Published results: all passed, but dearer."
        ),
        file!(
            "comparison-provenance",
            JSON,
            "examples/service/provenance.json",
            "Whose results the three examples are."
        ),
        Document::new("client.py", PYTHON, "The Python client. Save it as turnscope.py.", client()),
        file!("evidence.py", PYTHON, "clients/evidence.py", "The Python recorder and study client."),
    ]
}
