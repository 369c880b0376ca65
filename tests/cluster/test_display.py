"""The progress display of a live run."""

from randori.cluster.progress_display import TimeLeftEstimator
from tests.helpers import compose_config


def test_time_left_estimate_excludes_start_up():
    config = compose_config("algorithm=q_learning", "stop.steps=33100", "stop.minutes=null")
    estimator = TimeLeftEstimator()
    progress = [(0, 0.0), (0, 5.0), (100, 7.0), (200, 7.1), (3100, 10.0)]
    estimates = [estimator.format_time_left(config, steps, seconds) for steps, seconds in progress]
    assert estimates == ["unknown"] * 4 + ["0:30"]
