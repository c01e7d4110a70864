import csv
import json
import shutil

import numpy as np
import openpyxl
import pytest

from nnunetv2_umcf.cli.main import main
from text_priors import CACHE_NAME, TextPriorError, load_priors, read_reports

TEXTS = {
    "Case_001": 'Left frontal mass, 3 × 2 cm; "ring" enhancement.\nNo oedema – none at all.',
    "Case_002": "Café-au-lait | right temporal lesion, 5 µm.",
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def folder(root, encoding, name="{0}.txt"):
    for case, text in TEXTS.items():
        file = root / "reports" / name.format(case)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n", encoding=encoding, newline="\r\n")
    (root / "reports" / "README.txt").write_text("About these reports")
    (root / "reports" / "._Case_001.txt").write_bytes(b"\0\5\26\7")
    return root / "reports"


def untidy_rows():
    first, second = TEXTS.items()
    return [["Reports, by case"], [], ["Age", " Subject ID", "FINDINGS "], [50, *first], ["", "", ""], [60, *second]]


def delimited(root, separator, encoding, name="reports.csv"):
    with (root / name).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(untidy_rows())
    return root / name


def workbook(root):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Reports")
    for row in untidy_rows():
        sheet.append([None, *row])
    book.save(root / "reports.xlsx")
    return root / "reports.xlsx"


def written(root, name, text, encoding="utf-8"):
    (root / name).write_text(text, encoding=encoding)
    return root / name


RECORDS = [{"Case": case, "Report": text} for case, text in TEXTS.items()]
FORMS = {
    **{f"folder {encoding}": (folder, encoding) for encoding in ENCODINGS},
    "textbrats": (folder, "utf-8", "TextBraTSData/{0}/{0}_flair_text.txt"),
    "case folders": (folder, "utf-8", "{0}/report.txt"),
    **{f"{mark!r} {encoding}": (delimited, mark, encoding) for mark, encoding in zip(",;\t|", ENCODINGS, strict=True)},
    "tsv": (delimited, "\t", "utf-8", "reports.TSV"),
    "excel text": (delimited, "\t", "utf-16", "reports.txt"),
    "xlsx": (workbook,),
    "json object": (written, "r.json", json.dumps(TEXTS, ensure_ascii=False), "utf-16"),
    "json records": (written, "r.json", json.dumps(RECORDS, indent=2), "utf-8-sig"),
    "json wrapped": (written, "r.json", json.dumps({"version": 1, "reports": RECORDS})),
    "json nested": (written, "r.json", json.dumps({case: {"text": text} for case, text in TEXTS.items()})),
    "json lines": (written, "r.jsonl", "\n\n".join(map(json.dumps, RECORDS))),
}


@pytest.fixture(scope="module")
def plain_cache(tmp_path_factory, bert):
    root = tmp_path_factory.mktemp("plain")
    return root / CACHE_NAME, load_priors(root / CACHE_NAME, list(TEXTS), folder(root, "utf-8"), str(bert))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_reports_and_cache(form, tmp_path, plain_cache, encoded):
    write, *options = FORMS[form]
    path, (cache, expected) = write(tmp_path, *options), plain_cache
    assert read_reports(path).texts == TEXTS

    priors = load_priors(shutil.copy(cache, tmp_path), list(TEXTS), path)

    assert encoded == []
    for case in TEXTS:
        assert priors.cases[case].phrases == expected.cases[case].phrases
        np.testing.assert_array_equal(priors.cases[case].vectors, expected.cases[case].vectors)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.csv", "case,report,text\na,x,y", "'report' and 'text' could each hold the report"),
        ("r.csv", "patient,id,report\na,b,y", "'patient' and 'id' could each name the case"),
        ("r.csv", "case,report\na,edema\nA.txt,necrosis", "two different reports for case a"),
        ("r.json", '{"a": "edema", "a": "necrosis"}', "two different values for 'a'"),
        ("r.csv", "case,report\nx,edema", "No report in .* matches a case"),
        ("r.csv", "case,report\na,edema, but no necrosis", "row 2 has more cells"),
        ("r.csv", "case,report,age\na,edema, but no necrosis,50", "row 2 has more cells"),
        ("r.csv", 'case,report\na,"edema\nb,necrosis', "each quote before it is closed"),
        ("r.csv", "case,report\na,edema\n,necrosis", "row 3 has a report but no case"),
        ("r.csv", "a,edema", "Add a header"),
        ("r.json", '{"a": ', "not valid JSON"),
        ("r.json", '{"a": {"report": {"x": 1}}}', "is an object"),
        ("r.xlsx", "case,report", "not a readable workbook"),
        ("a.txt", "e\0d\0e\0m\0a\0", "not plain text"),
        ("a.docx", "", "Give a folder"),
    ],
)
def test_errors_name_the_cause(tmp_path, name, text, cause):
    with pytest.raises(TextPriorError, match=cause):
        read_reports(written(tmp_path, name, text), ["a", "b"])


def test_strays_gaps_and_near_misses_are_listed(tmp_path):
    table = "case,report\ncase_001,edema\nCase_001,edema\nCase-2,mass\nCase_003,N/A\nCase_005,cyst\n7,shift"
    reports = read_reports(written(tmp_path, "r.csv", table), ["Case_001", "Case_002", "Case_003", "Case_004", "007"])

    assert reports.texts == {"Case_001": "edema", "007": "shift"}
    assert reports.summary().splitlines() == [
        "2 of 5 cases have a report.",
        "Without a report: Case_002, Case_003, Case_004.",
        "Reports that match no case: Case-2, Case_005.",
        "Near misses: Case-2 (for Case_002?).",
    ]


def test_printed_phrases_can_be_read_back_and_copied_to_a_folder(tmp_path, capsys):
    def printed(path):
        assert main(["phrases", str(path)]) == 0
        return capsys.readouterr().out

    first = printed(folder(tmp_path, "utf-8"))
    assert json.loads(first.splitlines()[0]).keys() == {"case_id", "text", "status", "side"}
    table = written(tmp_path, "own.jsonl", first)
    assert printed(table) == first
    for case, text in read_reports(table).texts.items():
        written(tmp_path / "reports", f"{case}.txt", text)
    assert printed(tmp_path / "reports") == first
