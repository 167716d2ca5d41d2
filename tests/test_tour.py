import re
import subprocess
import sys

from fmodel.__main__ import main


def test_the_tour_fits_a_screen_and_finds_the_known_answers(capsys):
    main()
    out = capsys.readouterr().out
    assert len(out.splitlines()) <= 24
    assert max(map(len, out.splitlines())) <= 80
    assert "changed after 1898" in out
    assert "the same: True" in out
    assert "estimated 0.653, true 0.653" in out
    assert "season of 7 days, and drop on day 180" in out
    assert "rise in hour 90" in out
    assert "3 clusters" in out
    assert "nine times in ten" in out
    assert re.search(r"a forest .* gets (9\d|100)% of new birds", out)
    lines = [[column + row for column in "abc"] for row in "123"]
    lines += [*zip(*lines, strict=True), ["a1", "b2", "c3"], ["c1", "b2", "a3"]]
    assert all(" ∧ ".join(line) in out for line in lines)


def test_the_tour_loads_no_compiler():
    code = "import sys, fmodel.__main__; fmodel.__main__.main(); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).split()[-1] == b"False"
