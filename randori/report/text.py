"""The report's conclusions as lines of text, for the terminal."""

from randori.report.results import TaskResults


def format_run_lines(tasks: list[TaskResults]) -> list[str]:
    """Return each run's state unless it has finished, its verdict and its findings."""
    lines = []
    for result in (result for task in tasks for result in task.results):
        state = result.run.state
        state_lines = [] if state.name in ("finished", "failed") else [f"State: {state}."]
        run_lines = state_lines + result.diagnosis.format_lines()
        lines += [f"{result.run.name}: {line}" for line in run_lines]
    return lines


def format_problems(tasks: list[TaskResults]) -> list[str]:
    """Return one line for each run that has findings, with their names."""
    return [
        f"{result.run.name}: {', '.join(finding.name for finding in result.diagnosis.findings)}"
        for task in tasks
        for result in task.results
        if result.diagnosis.findings
    ]


def format_rankings(tasks: list[TaskResults]) -> list[str]:
    lines = []
    for task in tasks:
        for ranking in task.rankings:
            heading, *rows = ranking.format_lines()
            lines += [f"{task.title}. {heading}", *rows]
    return lines
