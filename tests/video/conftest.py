from contextlib import closing

import pytest

from dvcray.video.decoder import Decoder


@pytest.fixture(scope="session", params=["auto", "decord", "pyav"])
def decoder(request):
    """Each backend in turn. A video that one cannot be trusted with goes to the next."""
    with closing(Decoder(request.param)) as decoder:
        yield decoder
