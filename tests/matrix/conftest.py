import os

import pytest
import synapse_server
from matrix_users import MatrixUsers


@pytest.fixture(scope="session")
def synapse():
    if not synapse_server.PYTHON:
        assert not os.environ.get("CI"), "SYNAPSE_PYTHON is not set"
        pytest.skip("Synapse is not installed: set SYNAPSE_PYTHON")
    with synapse_server.Synapse() as server:
        yield server


@pytest.fixture
def platform(request, synapse):
    return MatrixUsers(synapse, encrypted="encrypted" in request.fixturenames)


@pytest.fixture
def encrypted():
    """Ask for it to have the users' rooms encrypted."""


@pytest.fixture
def bot_platforms(platform):
    return (platform,)
