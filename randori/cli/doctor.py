"""`randori doctor`: checks this machine, or each node of a cluster."""

import json
from argparse import Namespace

from randori.cluster.doctor import installation
from randori.cluster.doctor.results import CheckResult, run_checks

# The other modules are imported inside functions, so that a missing library is a failed check.


def _run_requested_checks(options: Namespace) -> list[CheckResult]:
    from randori.cluster.doctor.settings import DoctorSettings

    settings = DoctorSettings.from_overrides(options.overrides)
    if options.for_caller:
        from randori.cluster.doctor.head import check_cluster

        return check_cluster(settings, options.requirement)
    if options.address:
        from randori.cluster.doctor.remote import check_remote_cluster

        return check_remote_cluster(options.address, options.overrides)
    from randori.cluster.doctor.local import check_local_machine

    return check_local_machine(settings)


def _report_import_error(options: Namespace, error: ImportError) -> list[CheckResult]:
    requirements = options.requirement or installation.read_requirements()
    results = run_checks(
        {
            "python": installation.check_python,
            "libraries": lambda: installation.check_libraries(requirements, head_versions={}),
        }
    )
    message = f"{' '.join(str(error).split())}; {installation.INSTALL_HINT}"
    results.append(CheckResult(None, "imports", "failed", message))
    return [result._replace(node="head") for result in results] if options.for_caller else results


def _format_results(results: list[CheckResult]) -> str:
    node_width = max(len(result.node or "") for result in results)
    lines = []
    for result in results:
        node_column = f"{result.node or '':<{node_width}}  " if node_width else ""
        lines.append(f"{result.status:<8} {node_column}{result.check:<10} {result.message}")
    return "\n".join(lines)


def run_doctor(options: Namespace) -> int:
    try:
        results = _run_requested_checks(options)
    except ImportError as error:
        results = _report_import_error(options, error)
    is_healthy = all(result.status != "failed" for result in results)
    if options.for_caller:
        from randori.cluster.ray.jobs import send_response

        send_response(json.dumps(results))
    elif options.json:
        print(json.dumps({"ok": is_healthy, "checks": [result._asdict() for result in results]}))
    else:
        print(_format_results(results))
    return 0 if is_healthy else 1
