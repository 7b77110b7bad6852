import pytest


@pytest.fixture(scope="session")
def system(one_node):
    """A model with no input and the parameter `n.p`, from equations that are separated by semicolons."""

    def build(equations, **values):
        return one_node("\n".join(["out = x", *equations.split("; ")]), None, **{"p": 0.5} | values)

    return build
