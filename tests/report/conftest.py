import pytest
from firefox import running_firefox


@pytest.fixture(scope="module")
def firefox():
    with running_firefox() as running:
        yield running
