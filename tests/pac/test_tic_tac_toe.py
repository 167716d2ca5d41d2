import pytest

from fmodel import datasets, pac, run
from tests.pac.worlds import worst_pair


@pytest.mark.parametrize("name", ["up", "down", "random"])
def test_tic_tac_toe_is_learned_as_its_eight_lines(name):
    games = datasets.tic_tac_toe()
    oracles = worst_pair(lambda _: games.wins, pac.Distribution(games.points), name)
    h = run(pac.sq_to_posq(pac.dnf_learner(9, 3), pac.dnf_weight(9, 3))(*oracles, 0.1))
    lines = sorted("".join(map(str, m.literals)) for m in h.monomials)
    assert lines == ["123", "147", "159", "258", "357", "369", "456", "789"]
