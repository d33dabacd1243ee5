import pytest
from checkpoints import Checkpoint, random_weights
from mixtures import GLM, QWEN, Mixture


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    return Checkpoint(tmp_path_factory.mktemp("first"), random_weights(1)).save()


@pytest.fixture(scope="session")
def second(tmp_path_factory):
    return Checkpoint(tmp_path_factory.mktemp("second"), random_weights(2)).save()


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    return Mixture.random(tmp_path_factory.mktemp("qwen"), QWEN, 1).save()


@pytest.fixture(scope="session")
def other_qwen(tmp_path_factory):
    return Mixture.random(tmp_path_factory.mktemp("other_qwen"), QWEN, 2).save()


@pytest.fixture(scope="session")
def glm(tmp_path_factory):
    return Mixture.random(tmp_path_factory.mktemp("glm"), GLM, 3).save()
