from foretell.reports.tables import table, table_width


def test_text_is_never_markup_and_wide_characters_line_up(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "5")
    rows = [{"code": "x[bold] :smile: [/i]", "n": "1"}, {"code": "名前", "n": "100"}, {}]
    assert table(["code", "bar", "n"], rows, left={"code"}, unnamed={"bar"}) == [
        "code                    n",
        "x[bold] :smile: [/i]    1",
        "名前                  100",
        "",
    ]
    assert table_width(["code", "bar", "n"], rows, unnamed={"bar"}) == 25
