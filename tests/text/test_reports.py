import csv
import json
import tracemalloc
from datetime import datetime

import openpyxl
import pytest

from nnunetv2_umcf.cli.main import main
from text_priors import ReportSource, TextPriorError, copy_report, read_reports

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


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_reports(form, tmp_path):
    write, *options = FORMS[form]
    assert read_reports(write(tmp_path, *options)).texts == TEXTS


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.csv", "case,report,text\na,x,y", "--report-column could be 'report' or 'text'"),
        ("r.csv", "patient,id,report\na,b,y", "--case-column could be 'patient' or 'id'"),
        ("r.csv", "case,report\na,edema\nA.txt,necrosis", "Case a has 2 different reports.*--date-column"),
        ("r.json", '{"a": "edema", "a": "necrosis"}', "two different values for 'a'"),
        ("r.csv", "case,report\nx,edema", "No report in .* matches a case"),
        ("r.csv", "Title\ncase,report\na,edema, but no necrosis", "Expected 2 fields in line 3"),
        ("r.csv", "case,report,age\na,edema, but no necrosis,50", "Expected 3 fields in line 2"),
        ("r.csv", 'case,report\na,"edema\nb,necrosis', "close each quote"),
        ("r.csv", 'case,report\na,"edema\nb,"necrosis"', "close each quote"),
        ("r.csv", "Title\ncase,report\na,edema\n,necrosis", "row 4 has a report but no case"),
        ("r.csv", "MRN,Report\na,edema", "--case-column and --report-column.*--date-column"),
        ("r.csv", "case,text,status\na,edema,absent\na,cyst,absnet", "not absnet"),
        ("r.json", '{"a": ', "not valid JSON"),
        ("r.json", '{"a": {"report": {"x": 1}}}', "--report-column"),
        ("r.xlsx", "case,report", "not a readable workbook"),
        ("a.txt", "e\0d\0e\0m\0a\0", "not plain text"),
        ("a.docx", "", "Give a folder"),
    ],
)
def test_errors_name_the_cause(tmp_path, name, text, cause):
    with pytest.raises(TextPriorError, match=cause):
        read_reports(written(tmp_path, name, text), ["a", "b"])


def sheet(root, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(root / "r.xlsx")
    return root / "r.xlsx"


def test_findings_and_conclusion_are_joined_and_other_columns_left_out(tmp_path):
    table = sheet(
        tmp_path,
        ["Patient ID", "Study Date", "History", "Findings", "Impression", "Status"],
        [7, datetime(2021, 3, 4), "Left weakness", "No necrosis.", "Glioma.", "final"],
        ["0200", datetime(2021, 3, 4), "Seizure", None, "Left cyst.", "uncertain"],
    )
    assert read_reports(table, ["0007", "0200"]).texts == {"0007": "No necrosis.\n\nGlioma.", "0200": "Left cyst."}
    named = ReportSource(table, "patient_id", ("Impression", "findings"))
    assert read_reports(named).texts["7"] == "Glioma.\n\nNo necrosis."


def test_a_status_that_is_not_a_phrases_is_ignored(tmp_path):
    table = written(tmp_path, "r.csv", "id,text,status\na,No necrosis.,final\nb,No edema.,uncertain")
    assert read_reports(table).texts == {"a": "No necrosis.", "b": "No edema."}


def test_a_text_without_a_finding_is_no_report(tmp_path):
    cells = ["#REF!", 0, "pending", "N/A", None]
    table = sheet(tmp_path, ["id", "report"], *zip("abcde", cells, strict=True), ["f", "Edema."], ["f", "pending"])
    reports = read_reports(table)
    assert (reports.texts, reports.missing) == ({"f": "Edema."}, tuple("abcde"))


def test_formatted_empty_cells_take_no_memory(tmp_path):
    book = openpyxl.load_workbook(sheet(tmp_path, ["id", "report"], ["a", "Edema."]))
    for row in range(3, 2000):
        book.active.cell(row, 16384).number_format = "0.0"
    book.save(tmp_path / "wide.xlsx")
    read_reports(tmp_path / "r.xlsx")  # imports pandas
    tracemalloc.start()
    texts, peak = read_reports(tmp_path / "wide.xlsx").texts, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert texts == {"a": "Edema."}
    assert peak < 20e6  # The cells' pointers alone would take 260 MB.


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("2021-03-04", "2021-04-03"),
        ("20210304", "20210403"),
        ("2021-03-04 09:00", "2021-03-04 10:00"),
        ("25.03.2021", "14.04.2021"),
        ("12/25/2020", "1/2/2021"),
        ("9 March 2021", "Apr 1, 2021"),
    ],
)
def test_of_several_dated_rows_the_earliest_is_taken(tmp_path, capsys, earlier, later):
    table = written(tmp_path, "r.csv", f"MRN;Day;Report Text\n07;{later};Cyst.\n07;{earlier};Edema.\n08;;Necrosis.")
    assert main(["phrases", str(table), "--case-column", "MRN", "--date-column", "Day"]) == 0
    printed = capsys.readouterr()
    assert [json.loads(line)["text"] for line in printed.out.splitlines()] == ["edema", "necrosis"]
    assert "The earliest of several rows was taken for: 07." in printed.err


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (("03/04/2021", "04/03/2021"), "the day or the month"),
        (("", "2021-03-04"), "missing"),
        (("2021-03-04", "2021-03-04"), "2 different reports"),
    ],
)
def test_dates_that_do_not_settle_it_are_refused(tmp_path, dates, cause):
    table = written(tmp_path, "r.csv", "id,day,report\na,{},Cyst.\na,{},Edema.".format(*dates))
    with pytest.raises(TextPriorError, match=cause):
        read_reports(ReportSource(table, date_column="day"))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ({"7": {"Generated report": "Edema."}}, (None, ("Generated report",))),
        ([{"patient": {"mrn": 7}, "body": {"seen": "Edema."}}], ("patient.mrn", ("body.seen",))),
        ({"mrn": 7, "seen": ["Edema."]}, ("mrn", ("seen",))),
    ],
)
def test_the_column_options_name_json_fields(tmp_path, content, options):
    table = written(tmp_path, "r.json", json.dumps(content))
    assert read_reports(ReportSource(table, *options)).texts == {"7": "Edema."}


def test_an_id_map_leads_each_report_to_its_case(tmp_path):
    rows = "new,old,site\nB21_3,N/A,1\nB21_8,B20_3,1\nB21_9,B20_4,1\nB21_10,N/A,1\nB21_11,N/A,1"
    table = written(tmp_path, "r.csv", "id,report\nB20_3,Edema.\nB20_4,Cyst.\n1,Necrosis.\nB21_10,Left mass.")
    source = ReportSource(table, id_map=written(tmp_path, "map.csv", rows))
    reports = read_reports(source, ["B21_3", "B21_8", "B21_10"])
    assert (reports.texts, reports.unmatched) == ({"B21_8": "Edema.", "B21_10": "Left mass."}, ("1", "B20_4"))
    assert list(read_reports(source).texts) == ["1", "B21_10", "B21_8", "B21_9"]


@pytest.mark.parametrize("rows", ["a,2\nb,2\nd,4", "a,2\nc,2\nd,4", "1,2\n2,3"])
def test_a_name_of_two_cases_in_an_id_map_is_refused(tmp_path, rows):
    source = ReportSource(written(tmp_path, "r.csv", "id,report\n2,Edema."), id_map=written(tmp_path, "map.csv", rows))
    with pytest.raises(TextPriorError, match="does not say which one case 2 is"):
        read_reports(source, ["a", "b", "2"] if rows[0] == "1" else ["a", "b"])


def test_textbrats_reports_reach_their_brats_2021_cases(real_data):
    def rows(name):
        with (real_data / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    texts = {row["case_id"]: row["report"].split() for row in rows("textbrats_reports.csv")}
    old_name = {row["BraTS2021"]: row["BraTS2020"] for row in rows("BraTS21-17_Mapping.csv")}
    old_name.pop("N/A", None)
    source = ReportSource(real_data / "textbrats_reports.csv", id_map=real_data / "BraTS21-17_Mapping.csv")

    found = read_reports(source, list(old_name)).texts

    assert len(found) > 290
    assert {case: text.split() for case, text in found.items()} == {
        case: texts[old] for case, old in old_name.items() if old in texts
    }


def test_strays_gaps_and_near_misses_are_listed(tmp_path):
    table = "case,report\ncase_001,edema\nCase_001,edema\nCase-2,mass\nCase_003,\nCase_005,cyst\n7.0,necrosis"
    reports = read_reports(written(tmp_path, "r.csv", table), ["Case_001", "Case_002", "Case_003", "Case_004", "007"])

    assert reports.texts == {"Case_001": "edema", "007": "necrosis"}
    assert reports.summary().splitlines() == [
        "2 of 5 cases have a report.",
        "Without a report: Case_002, Case_003, Case_004.",
        "Reports that match no case: Case-2, Case_005.",
        "Near misses: Case-2 (for Case_002?).",
    ]


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("BraTS20_Training_003", "BraTS2021_00003"),
        ("BraTS20_Training_003", "BraTS20_Validation_003"),
        ("BraTS-GLI-00003-000", "BraTS-GLI-00003-001"),
        ("BraTS-GLI-00003-000", "BraTS-MEN-00003-000"),
        ("Brats18_CBICA_AAB_1", "Brats18_CBICA_AAG_1"),
    ],
)
def test_another_patient_is_never_suggested(tmp_path, name, case):
    with pytest.raises(TextPriorError, match="--id-map") as refusal:
        read_reports(written(tmp_path, "r.csv", f"id,report\n{name},Edema."), [case])
    assert "Near miss" not in str(refusal.value)


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "copy_mode"),
    [(0o644, 0o755, 0o644), (0o640, 0o755, 0o640), (0o600, 0o755, 0o600), (0o644, 0o700, 0o600), (0o644, 0o750, 0o640)],
)
def test_a_copy_is_no_more_readable_than_its_source(tmp_path, file_mode, folder_mode, copy_mode):
    (tmp_path / "in").mkdir()
    table = written(tmp_path / "in", "r.csv", "id,born,report\na,1900-01-01,Edema.\nb,1900-01-02,")
    table.chmod(file_mode), table.parent.chmod(folder_mode)
    usual = written(tmp_path, "usual", "").stat().st_mode & 0o777
    for case in "ab":
        copy_report(read_reports(table), case, tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.glob("*.txt")] == [("a.txt", "Edema.")]
    assert (tmp_path / "a.txt").stat().st_mode & 0o777 == copy_mode & usual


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
