import csv
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camojax.calibration.models import calibrate
from camojax.evaluation.summary import Headline
from camojax.files.writing import as_json
from camojax.patterns.bands import Bands
from camojax.patterns.space import take
from camojax.reports.exports import latex_table, latex_text, write_csv, write_tables
from camojax.reports.page import write_report
from camojax.reports.restarts import Restart
from camojax.reports.tables import summary_tables
from camojax.reports.terminal import show_results
from camojax.scoring.judge import Judge
from tests.toy_faces import GREY, LOUD, toy_recogniser, toy_split, worded

MODEL = "<script>[red]$\\x$"
PATTERNS = [replace(LOUD, name="a_b%", seen={MODEL: ""}), replace(GREY, name='"><img src=x>')]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data.replace("\u00a0", " ")


@pytest.fixture(scope="module")
def results():
    split = toy_split()
    return worded([calibrate(toy_recogniser(MODEL), split)], split, PATTERNS)


def restarts(count):
    ends = Bands().sample(np.random.default_rng(0), count)
    curves = [[1, None, 0.5, 0.4], [None], []]
    return [
        Restart(
            n, [], "", {}, Bands().summary(take(ends, n)), 1, 4, 0, 0, curves[n % 3], None if n else "best"
        )
        for n in range(count)
    ]


def test_the_page_is_offline_leads_with_the_verdict_and_keeps_names_as_text(results, tmp_path):
    write_report(tmp_path, results, PATTERNS, restarts(300))
    page = Page(tmp_path / "report.html")
    answer, _, more = results.verdict[0].partition(". ")
    parts = [answer, "Still recognised with a_b%", more, PATTERNS[1].name, "Similarities", "Where they ended"]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    links = [link for _, attrs in page.tags for key, link in attrs.items() if key in ("src", "href")]
    assert [link[:15] for link in links] == ["data:image/png;"] * 3  # the first pattern is on two faces
    assert [tag for tag, _ in page.tags].count("svg") == 3 + 4
    assert MODEL in page.text.partition("Similarities")[2]


def test_a_page_explains_the_terms_that_it_uses_and_no_others(results, tmp_path):
    split = toy_split()
    judged = worded([calibrate(toy_recogniser(), split)], split, [LOUD], Judge(split.faces, 0))
    for each, patterns, used, unused in [
        (results, PATTERNS, ["Laid flat", "The search saw it"], ["The judge", "Determined operator"]),
        (judged, [LOUD], ["The judge", "Determined operator", "Standard operator"], ["1-personal"]),
    ]:
        write_report(tmp_path, each, patterns)
        words = Page(tmp_path / "report.html").text.partition("What the words mean")[2]
        assert all(term in words for term in used) and not any(term in words for term in unused)


def test_off_a_terminal_the_closing_table_is_plain_lines(results, capsys):
    show_results(results)
    printed = capsys.readouterr().out
    low, high = results.estimates[MODEL]["painted"]["interval"]
    clean, random, painted = (f"{rate:.3f}" for rate in results.rates[MODEL].values())
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    heading = lines.index("model with the pattern 95 % interval with random paint unpainted")
    assert lines[0] == " ".join(results.verdict)
    assert lines[heading + 1] == f"{MODEL} {painted} {low:.3f} to {high:.3f} {random} {clean}"
    assert printed.isascii()
    assert "\x1b" not in printed
    assert "76 % on real people" in printed


def test_a_judged_result_is_shown_again_from_its_file_also_as_0_2_0_wrote_it(capsys):
    split = toy_split()
    results = worded([calibrate(toy_recogniser(), split)], split, [LOUD], Judge(split.faces, 0))
    saved = json.loads(json.dumps(as_json(results)))
    del saved["unit"], saved["estimates"]["toy"]["judged"], saved["estimates"]["toy"]["judged_random"]
    capsys.readouterr()
    show_results(results)
    first = capsys.readouterr().out
    show_results(Headline.from_json(saved))
    assert capsys.readouterr().out == first
    assert "pattern laid flat" in first


def test_latex_tables_escape_names_and_mark_seen_models(results):
    closing, transfer = map(latex_table, summary_tables(results))
    assert r"\textless{}script\textgreater{}{[}red{]}\$\textbackslash{}x\$ & " in closing
    assert r"with a\_b\% still" in closing
    assert [r"\dagger" in line for line in transfer.splitlines() if line.startswith("unconstrained")] == [
        True,
        False,
    ]


def test_a_sweep_on_each_model_gives_the_papers_table_2(tmp_path):
    split, seen = toy_split(), {"a": "", "b": ""}
    models = [calibrate(toy_recogniser(name), split) for name in seen]
    patterns = [replace(p, searched_on=(m,), seen=seen) for p, m in [(LOUD, "a"), (GREY, "b")]]
    patterns[1] = replace(patterns[1], pattern=GREY.pattern._replace(family=LOUD.pattern.family))
    results, family = worded(models, split, patterns), LOUD.pattern.family_name
    _, table = summary_tables(results)
    assert [labels[1] for labels, _ in table.rows] == ["a", "b"]
    marks = [[(cell.seen, cell.bold) for cell in cells] for _, cells in table.rows]
    assert marks == [[(True, True), (False, True)], [(False, False), (True, False)]]
    write_tables(tmp_path, [table])
    assert rf"\multicolumn{{2}}{{c}}{{{family}}}" in (tmp_path / "transfer.tex").read_text()
    row, rate = next(csv.DictReader((tmp_path / "transfer.csv").open())), results.estimates["b"]["painted"]
    numbers = [float(row[f"{family}: b{end}"]) for end in ("", " (low)", " (high)")]
    assert (numbers, row["seen by the search"]) == ([rate["rate"], *rate["interval"]], f"{family}: a")


@given(st.text("\\{}$&#^_%~<>|[]*\n a"))
def test_no_text_reaches_latex_as_a_command(text):
    escapes = r"\\[#$%&_{}]|\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\{[][*]\}"
    assert set(re.sub(escapes, "", latex_text(text))) <= set(" a")


def test_csv_cells_are_never_formulas_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["@name", "x"], [["=1+1", -0.5], [" +1", 2], ['é;"\n', 3]])
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert rows == [["'@name", "x"], ["'=1+1", -0.5], ["' +1", 2], ['é;"\n', 3]]
