from callboard.cli.output import table_lines


def test_columns_line_up_whatever_the_script():
    rows = [{"name": name, "score": 1} for name in ("王小芳", "Ine\u0301s", "Al")]

    assert table_lines(rows, ["name", "score"]) == [
        "NAME    SCORE",
        "王小芳  1",
        "Ine\u0301s    1",
        "Al      1",
    ]
