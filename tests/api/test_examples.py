"""The examples that need no download, at a small size."""

import pytest

from examples import gaussian_process, kalman


@pytest.mark.parametrize(("example", "figures"), [(kalman, 1), (gaussian_process, 2)])
def test_each_version_of_an_example_gives_the_same_answer(capsys, example, figures):
    example.main(90)
    rows = capsys.readouterr().out.splitlines()[1:]
    assert len(rows) > 1 and len({tuple(row.split()[-figures:]) for row in rows}) == 1
