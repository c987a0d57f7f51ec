"""The statistics against values worked out with SciPy from published results."""

import csv
import json

import pytest
from harness import SHARED, needs_shared, report, turnscope

pytestmark = needs_shared
EVALS = SHARED / "samples/evals"
QWEN = "local-Qwen3-Coder_480B_A35B_Instruct_FP8-baseline_{}.0-verified-500"


def judge(folder, inputs, *flags, unit="task"):
    turnscope("study", "import", *inputs, *flags, "--output", folder / "study.json")
    return report("study", "compare", folder / "study.json", "--max-pass-drop-pct", 5, "--unit", unit)


def judge_costs(folder, table, baseline, candidate, *flags, **options):
    arms = ["--baseline", baseline, "--candidate", candidate]
    return judge(folder, [table], *arms, "--objective", "cost", "--currency", "USD", *flags, **options)["statistics"]


def write_table(folder, rows):
    with (folder / "table.csv").open("w") as file:
        csv.writer(file).writerows(rows)
    return folder / "table.csv"


def check(statistics, units, ratio, difference):
    assert statistics["units"] == units
    for name, middle, expected in (("objective", "ratio", ratio), ("pass_rate", "difference", difference)):
        if expected:
            assert [statistics[name][end] for end in (middle, "lower", "upper")] == pytest.approx(expected, abs=1e-6)


def test_swe_bench(tmp_path):
    models = json.loads((EVALS / "swebench-bash-only/info_for_leaderboard.json").read_text())
    rows = [(model, task, r["resolved"], r["cost"]) for model in models for task, r in models[model].items()]
    table = write_table(tmp_path, [("arm", "task", "outcome", "cost"), *rows])
    statistics = judge_costs(tmp_path, table, "gpt-5", "gpt-5-mini")
    check(statistics, 500, [0.126531, 0.115372, 0.138768], [-0.052, -0.088303, -0.016871])
    assert statistics["verdict"] == "insufficient_evidence"


def test_the_complexity_trap(tmp_path):
    table = EVALS / "complexity-trap/experiment_instance_costs_sweagent.csv"
    columns = "arm=experiment,task=instance_id,outcome=outcome,cost=cost+summary_cost"
    statistics = judge_costs(tmp_path, table, QWEN.format("raw"), QWEN.format("N_1_M_10"), "--columns", columns)
    check(statistics, 500, [0.474257, 0.391778, 0.574099], [0.014, -0.016028, 0.044593])
    assert statistics["verdict"] == "within_budget"


@pytest.mark.parametrize(
    "unit, units, interval, margin",
    [("task", 17, [0.848541, 0.988118], 0.184318), ("pair", 170, [0.830329, 1.009791], 0.022097)],
)
def test_thol(tmp_path, unit, units, interval, margin):
    columns = ["--columns", "arm=competitor,trial=rep,outcome=success,cost=total_cost_usd"]
    statistics = judge_costs(tmp_path, EVALS / "thol/runs.csv", "control", "caveman", *columns, unit=unit)
    check(statistics, units, [0.915674, *interval], [0, -margin, margin])


def test_an_unchanged_agent_fails_only_the_strict_rule(tmp_path):
    trials = list(csv.reader((EVALS / "tau-bench-airline/trials.csv").read_text().splitlines()))[1:]
    rows = [("ab"[int(trial) // 2], task, int(trial) % 2, reward, turns) for task, trial, reward, turns in trials]
    table = write_table(tmp_path, [("arm", "task", "trial", "outcome", "turns"), *rows])
    study = judge(tmp_path, [table], "--baseline", "a", "--candidate", "b", "--objective", "turns")
    check(study["statistics"], 50, None, [-0.02, -0.105719, 0.082270])
    assert (study["verdict"], study["statistics"]["verdict"]) == ("regression", "insufficient_evidence")
