import pytest

from rtl.core import generate_core
from rtl.planning.selection import select_plan
from tests.networks import make_random_case


@pytest.fixture(scope="session")
def network_and_core():
    network, _ = make_random_case(3)
    return network, generate_core(network, select_plan(network))
