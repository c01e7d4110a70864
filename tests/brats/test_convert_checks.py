"""What conversion makes of labels, stray files, scans and reports that are not as published."""

import stat

import numpy as np
import pytest
from scipy import ndimage

from nnunetv2_umcf.brats.convert import convert
from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from tests.files.samples import OLD, load, save, tumour, write_download
from tests.scans.heads import SHAPE, SPACING, brain, head


@pytest.fixture
def umcf_convert(tmp_path, capsys):
    def run(source, edition, *options, status=0):
        assert main(list(map(str, ["convert", source, "--edition", edition, "--dataset", 1, *options]))) == status
        assert bool(list(tmp_path.glob("raw/Dataset*"))) == (status == 0)
        return "".join(capsys.readouterr())

    return run


def with_masks(source, labels):
    for path in source.glob("*/*seg.nii.gz"):
        save(tumour(labels), path)
    return source


@pytest.mark.parametrize(
    ("edition", "labels", "cause", "stated"),
    [
        ("2023", (1, 3, 2), "probably swapped", "nnunet"),
        ("2020", (1, 4, 2), "probably swapped", "1=oedema,2=necrosis,4=enhancing tumour"),
        ("2021", (2, 3, 1), "holds label 3", "umcf"),
        ("2023", (10, 30, 20), "holds label 10", "10=ED, 20=NCR, 30=ET"),
    ],
)
def test_other_labels_are_refused_until_they_are_stated(tmp_path, umcf_convert, edition, labels, cause, stated):
    source = with_masks(write_download(tmp_path / "src", edition), labels)
    message = umcf_convert(source, edition, status=1)
    assert cause in message and "--labels" in message

    umcf_convert(source, edition, "--labels", stated)

    masks = [load(path) for path in tmp_path.glob("raw/*/labelsTr/*")]
    np.testing.assert_array_equal(masks, [tumour((2, 3, 1))] * 2)


@pytest.mark.parametrize("stated", ["1=oedema,1=necrosis", "0=oedema", "1=cavity", "1=bone", "brats"])
def test_labels_that_make_no_sense_are_refused(tmp_path, umcf_convert, stated):
    assert "does not give each value" in umcf_convert(
        write_download(tmp_path / "s"), 2020, "--labels", stated, status=1
    )


def test_labels_are_counted_and_a_region_in_no_case_stops_it(tmp_path, umcf_convert):
    source = with_masks(write_download(tmp_path / "src"), (2, 1))
    message = umcf_convert(source, 2020, status=1)
    assert "(ET), so it cannot be learnt" in message and "3 enhancing tumour in 0" in message
    write_download(source, numbers=[3])
    assert "1 necrosis in 3, 2 oedema in 3, 3 enhancing tumour in 1" in umcf_convert(source, 2020)


@pytest.mark.parametrize("stray", ["BraTS20_Training_001/work/atlas_seg.nii.gz", "template_t1.nii.gz"])
def test_a_stray_file_is_passed_over_and_named(tmp_path, umcf_convert, stray):
    save(tumour(), (source := write_download(tmp_path / "src")) / stray)
    output = umcf_convert(source, 2020)
    assert "Training cases: 2 " in output and f"belong to no case: {source / stray}" in output


def test_a_double_ending_is_named_as_the_cause(tmp_path, umcf_convert):
    for path in list((source := write_download(tmp_path / "src")).glob("*1/*")):
        path.rename(f"{path}.gz")
    assert "ends in .nii.gz.gz" in umcf_convert(source, 2020, status=1)


def write_brains(folder, images):
    mask = np.zeros(SHAPE, np.uint8)
    mask[10:32, 10:36, 10:30] = tumour((2, 4, 1))
    for case, image in images.items():
        for voxels, suffix in zip([*image, mask], OLD, strict=True):
            save(voxels, folder / case / f"{case}{suffix}.nii", np.diag([*SPACING, 1]))
    return folder


def test_a_background_that_is_not_zero_is_cleared(tmp_path):
    clean = brain()
    outside = clean == 0
    images = {
        "clean": clean,
        "dust": np.array([*clean[:3], ndimage.shift(clean[3].astype(float), 0, order=3, mode="mirror")]),
        "level": clean - 50,
        "noise": clean + outside * np.random.default_rng(0).rayleigh(3, clean.shape),
    }
    source = write_brains(tmp_path / "src", images)

    done = convert(source, "2020", 1, trust_inputs=True)

    assert done.written.cleared == ["dust", "level", "noise"]
    assert not any("background" in doubt for doubt in done.written.doubts)
    for case in images:
        written = np.array([load(path) for path in sorted(done.dataset.raw.glob(f"imagesTr/{case}_*"))])
        # A loud voxel of noise that touches the brain cannot be told from it.
        assert written[outside].astype(bool).mean() <= (0.001 if case == "noise" else 0)
        np.testing.assert_allclose(written[~outside], clean[~outside], atol=0 if case == "clean" else 5)


def test_real_cases_keep_their_bytes(real_data):
    source = real_data / "brats2020_2mm/low_grade"
    raw = convert(source, "2020", 1).dataset.raw
    for folder in source.iterdir():
        for channel, suffix in enumerate(OLD[:4]):
            written = raw / f"imagesTr/{folder.name}_{channel:04d}.nii.gz"
            assert written.read_bytes() == (folder / f"{folder.name}{suffix}.nii.gz").read_bytes()


def test_scans_unlike_the_others_are_refused_unless_trusted(tmp_path, umcf_convert):
    faulty = {"repeat": brain(20)[[0, 0, 2, 3]], "skull": head(21), "turned": brain(22)[[3, 0, 1, 2]]}
    source = write_brains(tmp_path / "src", {f"sound{seed}": brain(seed) for seed in range(12)} | faulty)

    _, *faults = umcf_convert(source, 2020, status=1).strip().split("\n  - ")

    for fault, case, cause in zip(faults, faulty, ["same image", "skull", "wrong order"], strict=True):
        assert fault.startswith(f"Case {case}: ") and cause in fault and "--trust-inputs" in fault
    assert "doubtful_scans.txt" in umcf_convert(source, 2020, "--trust-inputs")
    (doubts,) = tmp_path.glob("raw/*/doubtful_scans.txt")
    assert {line.split(":")[0] for line in doubts.read_text().splitlines()} == {f"Case {case}" for case in faulty}


def test_reports_are_read_by_column_and_id_map_and_stay_private(tmp_path, umcf_convert):
    (table := tmp_path / "export.csv").write_text("MRN,Body,Summary\nA7,Left frontal mass.,Marked oedema.\n")
    table.chmod(0o600)
    (names := tmp_path / "names.csv").write_text("hospital,study\nA7,BraTS20_Training_002\nA8,BraTS20_Training_001\n")
    columns = ["--case-column", "MRN", "--report-column", "Body", "--report-column", "Summary"]

    output = umcf_convert(write_download(tmp_path / "src"), 2020, "--reports", table, *columns, "--id-map", names)

    (report,) = tmp_path.glob("raw/*/imagesTr/*.txt")
    assert report.name == "BraTS20_Training_002.txt" and "1 of 2 cases have a report" in output
    assert report.read_text().split() == ["Left", "frontal", "mass.", "Marked", "oedema."]
    assert stat.S_IMODE(report.stat().st_mode) == 0o600


def test_a_sheared_scan_is_refused_because_the_datasets_reader_cannot_read_it(tmp_path):
    source, sheared = write_download(tmp_path / "src"), np.eye(4) + 0.2 * np.eye(4, k=1)
    for path in source.glob("*1/*"):
        save(load(path), path, sheared)
    with pytest.raises(UmcfError, match="Training_001.*sheared axes"):
        convert(source, "2020", 1)


def test_a_case_may_lack_sequences_only_if_that_is_allowed(tmp_path, umcf_convert):
    source = write_download(tmp_path / "src", "2023")
    case = min(source.iterdir())
    (case / f"{case.name}-t1n.nii.gz").unlink()
    save(0 * load(case / f"{case.name}-t2f.nii.gz"), case / f"{case.name}-t2f.nii.gz")
    assert "no T1 in" in umcf_convert(source, "2023", status=1)

    assert f"{case.name} (T1, FLAIR)" in umcf_convert(source, "2023", "--allow-missing")

    written = [load(path) for path in sorted(tmp_path.glob(f"raw/*/imagesTr/{case.name}_*"))]
    assert [channel.any() for channel in written] == [False, True, True, False]
    np.testing.assert_array_equal(written[1], load(case / f"{case.name}-t1c.nii.gz"))
