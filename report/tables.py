"""The table of scores, for a spreadsheet and for LaTeX."""

import csv
import io

from nearfar.report import scores
from nearfar.storage.runs import RunRecord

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
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        ["source", "name", "method", "dims", "seed", "status", *keys, *ends, "seconds", "params", "reason"]
    )
    for source in record.sources:
        for result in scores.ranked(record, source):
            cells: list[object] = [
                source.name,
                result.name,
                result.method,
                result.dims,
                result.seed,
                result.status,
            ]
            cells += [result.scores.get(key) for key in keys]
            cells += [end for key in sampled for end in result.intervals.get(key, [None, None])]
            writer.writerow(
                map(_inert, [*cells, result.seconds, scores.settings(result.params), result.reason])
            )
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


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
            cells = [result.name.translate(_LATEX)]
            for key, best in leaders.items():
                cells.append(
                    _latex_score(result.scores.get(key), result.intervals.get(key), result.name in best)
                )
            lines.append(" & ".join([*cells, scores.duration(result.seconds).translate(_LATEX)]) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)


def _latex_score(value: float | None, interval: list[float] | None, best: bool) -> str:
    if value is None:
        return "--"
    number = rf"\mathbf{{{scores.decimals(value)}}}" if best else scores.decimals(value)
    ends = rf"\;[{', '.join(map(scores.decimals, interval))}]" if interval else ""
    return f"${number}{ends}$"
