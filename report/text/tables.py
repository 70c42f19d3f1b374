"""The table of scores, for a spreadsheet and for LaTeX."""

from nearfar.report.text import scores
from nearfar.scores import Score
from nearfar.storage.core.records import Result, RunRecord
from nearfar.storage.exports import csv_line

_LATEX = str.maketrans(
    {sign: rf"\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
)


def as_csv(record: RunRecord) -> str:
    """A row for each result, unrounded. A sampled score has its interval in two further columns."""
    keys = list(dict.fromkeys(key for result in record.results for key in result.scores))
    sampled = [key for key in keys if any(key in result.intervals for result in record.results)]
    ends = [f"{key}_{end}" for key in sampled for end in ("low", "high")]
    rows: list[list[object]] = [
        ["source", "name", "method", "dims", "seed", "status", *keys, *ends, "seconds", "params", "reason"]
    ]
    for source in record.sources:
        for result in scores.ranked(record, source):
            cells: list[object] = [source.name, result.name, result.method, result.dims, result.seed]
            cells += [result.status, *(result.scores.get(key) for key in keys)]
            cells += [end for key in sampled for end in result.intervals.get(key, [None, None])]
            rows.append([*cells, result.seconds, scores.settings(result.params), result.reason])
    return "".join(map(csv_line, rows))


def as_latex(record: RunRecord) -> str:
    """A tabular for each source that has maps, with the best scores in bold."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for source in record.sources:
        if not (results := scores.finished(record, source)):
            continue
        present = scores.scores_of(results)
        leaders = {score.key: scores.leaders(results, score) for score in present}
        titles = [source.name, *(score.title for score in present), "Time"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(titles) - 1)}}}", r"\toprule"]
        lines += [" & ".join(title.translate(_LATEX) for title in titles) + r" \\", r"\midrule"]
        for result in results:
            cells = [scores.sized_name(result).translate(_LATEX)]
            cells += [_latex_score(result, score, result.name in leaders[score.key]) for score in present]
            lines.append(" & ".join([*cells, scores.duration(result.seconds).translate(_LATEX)]) + r" \\")
        lines.append(r"\bottomrule")
        methods = {result.method for result in results}
        if aims := [f"{s.optimised_by} optimises {s.title}" for s in present if s.optimised_by in methods]:
            note = rf"\footnotesize $^\dagger$ {'; '.join(aims).translate(_LATEX)}."
            lines.append(rf"\multicolumn{{{len(titles)}}}{{l}}{{{note}}} \\")
        lines += [r"\end{tabular}", ""]
    return "\n".join(lines)


def _latex_score(result: Result, score: Score, best: bool) -> str:
    value, interval = result.scores.get(score.key), result.intervals.get(score.key)
    if value is None:
        return "--"
    number = rf"\mathbf{{{scores.decimals(value)}}}" if best else scores.decimals(value)
    ends = rf"\;[{', '.join(map(scores.decimals, interval))}]" if interval else ""
    dagger = r"{}^\dagger" if result.method == score.optimised_by else ""
    return f"${dagger}{number}{ends}$"
