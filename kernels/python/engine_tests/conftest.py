import pytest
from checkpoints import Checkpoint, random_weights


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    return Checkpoint(tmp_path_factory.mktemp("first"), random_weights(1)).save()


@pytest.fixture(scope="session")
def second(tmp_path_factory):
    return Checkpoint(tmp_path_factory.mktemp("second"), random_weights(2)).save()
