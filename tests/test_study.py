import numpy as np
from scipy import stats

from benchmarks.study import split_in_halves
from benchmarks.study_table import Study
from nnunetv2_umcf.demo.phantoms import write_phantoms


def cells(table, name):
    (line,) = (line for line in table.splitlines() if line.split("|")[1:2] and line.split("|")[1].strip() == name)
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_the_table_averages_seeds_and_pairs_cases():
    dice = np.random.default_rng(0).uniform(0.5, 1, (3, 40, 4))  # the fourth region is not in the mean
    rows = ["stock", "UMCF_baseline", "UMCF_baseline"]
    runs = [{row: {f"case{n}": list(run[n]) for n in range(40)}} for row, run in zip(rows, dice, strict=True)]
    table = Study(runs).tables()
    stock, baseline = dice[0, :, :3], dice[1:, :, :3]

    *regions, _, by_seed = cells(table, "UMCF_baseline")
    assert regions == [f"{baseline[..., region].mean():.3f}" for region in range(3)]
    assert by_seed == f"{baseline[0].mean():.3f}, {baseline[1].mean():.3f}"
    gains = (baseline.mean(0) - stock).mean(1)
    limits = stats.bootstrap([gains], np.mean, method="percentile", random_state=0).confidence_interval
    found = [float(number.strip("[],")) for number in cells(table, "The recipe")[1].split()]
    np.testing.assert_allclose(found, [gains.mean(), *limits], atol=0.003)


def test_a_patients_scans_stay_in_one_half(tmp_path):
    write_phantoms(tmp_path / "phantom", tmp_path / "reports", [1])
    names = ["BraTS-GLI-00001-000", "BraTS-GLI-00001-001", "BraTS-GLI-00002-000"]
    for name in names:
        (tmp_path / "cases" / name).mkdir(parents=True)
        for path in tmp_path.glob("phantom/*/*"):
            (tmp_path / "cases" / name / f"{name}-{path.name.rpartition('_')[2]}").hardlink_to(path)
    halves = split_in_halves(tmp_path / "cases", "2023", tmp_path)
    assert [sorted(path.name for path in half.iterdir()) for half in halves] == [names[:2], names[2:]]
    assert len([path for path in halves[1].glob("*/*") if path.is_file()]) == 5
