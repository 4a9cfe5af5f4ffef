from contextlib import closing

import pytest

from dvcray.video.decoder import Decoder


@pytest.fixture(scope="session", params=["decord", "pyav"])
def decoder(request):
    """Each decoder in turn. Test clips are small, and would otherwise never take real video's path.

    A video that decord cannot be trusted with goes to PyAV both times.
    """
    with closing(Decoder(use_decord=request.param == "decord")) as decoder:
        yield decoder
