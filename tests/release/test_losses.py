"""Training from a release's config follows the release's loss curve."""

import pytest

import dvcray
from dvcray.tracking.store import connect
from tests.in_process import without_ray


@pytest.mark.parametrize("name", ["tuner", "pdvc", "plus", "sgr"])
def test_a_seeded_run_has_the_losses_of_the_release(release, name):
    run_id = release.printed(f"train {{data}}/{name}.yaml")["run_id"]
    config = connect().download_artifacts(run_id, "config.yaml")
    with without_ray():
        again = dvcray.train(config, fresh=True)
    assert again.run_id != run_id
    losses = [
        point.value for point in connect().get_metric_history(again.run_id, "train/loss_total")
    ]
    assert losses == pytest.approx(release.recorded("losses")[name], rel=2e-3, abs=1e-4)
