import pytest

from tests.text.encoders import save_tiny_encoder


@pytest.fixture(scope="package")
def encoder(tmp_path_factory):
    save_tiny_encoder(folder := tmp_path_factory.mktemp("encoder"), "bert")
    return folder
