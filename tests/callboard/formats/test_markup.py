import json

import pytest
from bs4 import BeautifulSoup

from callboard.common import limits
from callboard.formats.autograders import feedback
from callboard.formats.autograders.grades import Markup
from callboard.formats.autograders.markup import as_html, as_plain_text
from callboard.formats.autograders.scoring import scored
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from tests.support.classes import autograder

ACTIVE = """<script>alert(1)</script><b id="log" class="badge" style="color:red" onclick="x()">b</b>
<a href="javascript:x()">a</a><a href="/sign-out">a</a><a href="data:text/html,x">a</a>
<img src="https://example.com/seen.png"><img src="data:image/svg+xml;base64,AA"><form><input></form>
</div></td></table><iframe src="/"></iframe><svg onload="x()"></svg>

[a](javascript:x()) ![a](/runs)"""


@pytest.mark.parametrize("markup", Markup)
def test_nothing_active_survives(markup):
    tags = BeautifulSoup(as_html(ACTIVE, markup), "html.parser").find_all()

    assert {tag.name for tag in tags} <= {"pre", "p", "br", "a", "b", "img"}
    assert {name for tag in tags for name in tag.attrs} <= {"rel", "alt"}


@pytest.mark.parametrize(
    ("markup", "text", "html", "plain"),
    [
        ("text", "<b>\x1b[Ka", "<pre>&lt;b&gt;a</pre>", "<b>a"),
        ("html", "<ul><li>a_b &lt; 1</li></ul>", "<li>a_b &lt; 1</li>", "* a_b < 1"),
        ("simple_format", "a\n<i>b</i>", "a<br><i>b</i>", "a  \n*b*"),
        ("md", "**a**", "<strong>a</strong>", "**a**"),
        ("ansi", "\x1b[31m\x1b[K<a>\x1b[0m", '<span class="ansi31">&lt;a&gt;</span>', "<a>"),
        ("html", '<img src="data:image/png;base64,AA">', 'src="data:image/png;base64,AA"', ""),
    ],
)
def test_each_format_is_rendered_for_a_page_and_for_a_terminal(markup, text, html, plain):
    assert html in as_html(text, markup)
    assert as_plain_text(text, markup) == plain


@pytest.mark.parametrize("markup", Markup)
@pytest.mark.parametrize("depth", [2000, limits.RENDERED_MARKS + 1])
def test_a_message_nested_without_end_is_still_shown(markup, depth):
    text = "<div>" * depth + "\x1b[38;5;999m\x1b[38;2m\x1b[" + "9" * 5000 + "mword"

    assert "word" in as_html(text, markup)
    assert "word" in as_plain_text(text, markup)


def test_gradescopes_formats_reach_the_text_and_names_are_one_plain_line():
    tests = [
        {"name": "<b>A</b> &amp; B", "score": 1, "output": "<p>one</p><p>two</p>"},
        {"name": "<b>\x1b[1m\nFAIL", "name_format": "text", "output": "<p>", "output_format": "?"},
        {"name": "x" * 1000, "name_format": "text"},
    ]
    results = {"test_output_format": "html", "test_name_format": "html", "tests": tests}
    ran = Report(Status.GRADED, stages=[{"ending": "exited", "exit_code": 0}])
    spec = autograder({"run_autograder": ""})

    report = scored(spec, ran, lambda: [json.dumps(results).encode()], [])
    view = feedback.staff_view({"students": [], "late": False, "notes": []}, vars(report), 1)

    assert "A & B (1)\n    one\n\n    two\n\n<b> FAIL\n    <p>\n" in feedback.as_text(view)
    assert all(test["name"].isprintable() for test in report.grade["tests"])
