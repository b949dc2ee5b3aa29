"""The examples that need no download, at a small size."""

import pytest

from examples import gaussian_process, kalman, point_cloud, search


@pytest.mark.parametrize(("example", "figures"), [(kalman, 1), (gaussian_process, 2)])
def test_each_version_of_an_example_gives_the_same_answer(capsys, example, figures):
    example.main(90)
    rows = capsys.readouterr().out.splitlines()[1:]
    assert len(rows) > 1 and len({tuple(row.split()[-figures:]) for row in rows}) == 1


@pytest.mark.brief
def test_the_normals_of_a_point_cloud_have_one_digest_on_every_machine(capsys):
    point_cloud.main(30)
    numpys, ours = (x.split(", ")[1:] for x in capsys.readouterr().out.splitlines())
    assert ours == [numpys[0], "digest afd8b7a6944742cd"]


def test_a_narrower_table_finds_most_of_the_neighbours(capsys):
    search.main(400)
    recalls = [float(x.split()[-1]) for x in capsys.readouterr().out.splitlines()[1:]]
    assert recalls == sorted(recalls, reverse=True) and recalls[0] == 1 and 0.7 < recalls[-1] < 1
