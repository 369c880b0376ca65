"""`randori report`: writes an HTML page about one or more runs."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from randori.report.page import HTML_FORMAT, render_page
from randori.report.results import TaskResults, evaluate_runs
from randori.report.runs import find_runs
from randori.report.text import format_rankings, format_run_lines
from randori.runs.directory import locate_player
from randori.runs.output_files import OutputFile


def _build_json_summary(tasks: list[TaskResults]) -> dict[str, Any]:
    results = [result for task in tasks for result in task.results]
    return {
        "runs": len(results),
        "findings": [
            {"run": result.run.name} | finding._asdict()
            for result in results
            for finding in result.diagnosis.findings
        ],
        "results": [result.to_dict() for result in results],
        "rankings": [
            {"task": task.title} | ranking.to_dict() for task in tasks for ranking in task.rankings
        ],
    }


def write_report(options: Namespace) -> int:
    found = find_runs(options.runs)
    default_directory = locate_player(options.runs[0]) if len(options.runs) == 1 else Path()
    path = (options.out or default_directory / "report.html").expanduser()
    output_file = OutputFile(path, HTML_FORMAT)
    tasks = evaluate_runs(found, options.games)
    output_file.write(render_page(tasks, found.errors).encode(errors="replace"))
    if options.json:
        summary = {"file": str(path)} | _build_json_summary(tasks) | {"skipped": found.errors}
        print(json.dumps(summary))
    else:
        print(*format_run_lines(tasks), *format_rankings(tasks), f"Wrote {path}", sep="\n")
    return 0
