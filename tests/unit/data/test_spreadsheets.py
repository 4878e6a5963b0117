"""Excel and OpenDocument workbooks."""

import zipfile

import openpyxl
import pytest

from semdraft_tf import Corpus, InputError

PAIRS = [('Say "yes".', "Dis « oui »."), ("Good night.", "Bonne nuit.")]
TABLE = [("English", "French"), *PAIRS]


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_xlsx_with_title_notes_and_typed_cells_gives_its_pairs(tmp_path):
    rows = [("Menu",), (), ("No.", "fr-FR", "en-US"), *((1, t, s) for s, t in PAIRS)]
    rows += [(), (2, "Sept_x000D_\njours", 7.0, "A comment"), (3, "#N/A", "Later.")]
    path = save_workbook(tmp_path / "a.XLSX", notes=[("Read me first.",)], texts=rows)
    expected = [*PAIRS, ("7", "Sept jours"), ("Later.", "")]
    assert list(Corpus.from_files(path, languages=("en", "fr"))) == expected


def test_workbook_with_several_tables_requires_sheets(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", first=TABLE, second=TABLE[:2])
    with pytest.raises(InputError, match=r"'first', 'second'.*--sheets"):
        Corpus.from_files(path)
    assert list(Corpus.from_files(path, sheets=["second", "first"])) == [PAIRS[0], *PAIRS]
    with pytest.raises(InputError, match="no sheet 'third'"):
        Corpus.from_files(path, sheets=["third"])


def test_cell_outside_the_table_is_ignored(tmp_path):
    workbook = openpyxl.load_workbook(path := save_workbook(tmp_path / "a.xlsx", texts=TABLE))
    workbook["texts"]["XFD20000"] = "stray"
    workbook.save(path)
    assert list(Corpus.from_files(path)) == PAIRS


def test_ods_gives_its_pairs(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = (f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in TABLE)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="texts">{"".join(rows)}</table:table>'
        archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    assert list(Corpus.from_files(tmp_path / "a.ods")) == PAIRS


def test_truncated_workbook_is_rejected(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", texts=TABLE)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"cannot read .*a\.xlsx as a spreadsheet"):
        Corpus.from_files(path)


def test_workbook_past_the_expansion_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("semdraft_tf.data.compressed_files.EXPANSION_EXEMPT_BYTES", 100_000)
    path = save_workbook(tmp_path / "a.xlsx", texts=TABLE)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 5_000_000)
    with pytest.raises(InputError, match="limit of 200 times"):
        Corpus.from_files(path)


def test_workbook_with_a_csv_suffix_is_not_reported_as_utf8(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"PK\x03\x04" + bytes(20) + "\né\n".encode())
    with pytest.raises(InputError, match=r"binary file\)\. Give its encoding"):
        Corpus.from_files(path)
