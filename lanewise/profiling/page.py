"""A profile as one HTML page, which has no scripts and fetches nothing."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import groupby
from xml.etree.ElementTree import Element, tostring

from lanewise.core.plugins.profiling import Access
from lanewise.profiling import summary
from lanewise.profiling.markup import Content, tag
from lanewise.profiling.pictures import request_picture, roofline_picture
from lanewise.profiling.report import Line, Report, place_of
from lanewise.profiling.roofline import Roofline
from lanewise.profiling.words import counted, digits, percent, stride_of, ways

DOCTYPE = "<!doctype html>"
_MOST_PICTURES = 200
_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}

_Anchors = Mapping[tuple[str, int], str]


def framed(report: Report) -> str:
    """The page as part of another, such as a notebook. The frame keeps their styles apart."""
    # With no base of its own, a link to a line would load the notebook into the frame.
    inner = page(report, tag("base", href="about:srcdoc"))
    style = "width: 100%; height: 40rem; border: 0; resize: vertical"
    frame = tag("iframe", title=f"Profile of {report.kernel}", sandbox="", style=style)
    frame.set("srcdoc", inner)
    return tostring(frame, "unicode", "html")


def page(report: Report, base: Element | None = None) -> str:
    anchors = {(line.file, line.number): f"line-{place}" for place, line in enumerate(report.lines)}
    style = Element("style")
    style.text = files("lanewise.profiling").joinpath("page.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        base,
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", f"Profile of {report.kernel}"),
        style,
    )
    header = tag(
        "header",
        tag("h1", report.kernel),
        tag("p.quiet", "Lanewise profile of ", tag("code", report.file)),
        tag("p", " ".join(summary.introduction(report))),
    )
    overview = tag("div.overview", _findings(report, anchors), _roofline(report.roofline))
    body = tag("body", tag("main", header, overview, _source(report, anchors), _patterns(report, anchors)))
    return f"{DOCTYPE}\n{tostring(tag('html', head, body, lang='en'), 'unicode', 'html')}\n"


def _findings(report: Report, anchors: _Anchors) -> Element:
    items = [
        tag(
            f"li.{'note' if each.kind == 'lifted' else 'poor'}",
            tag("a", summary.place(report, each.span), href=f"#{anchors[place_of(each.span)]}"),
            [tag("code", part) if place % 2 else part for place, part in enumerate(f" {each.message}".split("`"))],
        )
        for each in report.findings
    ]
    totals = (
        tag(f"div.{'poor' * column.is_poor(report.total)}", tag("dt", column.heading), tag("dd", cell))
        for column in summary.columns(report)
        for cell in [column.cell(report.total)]
    )
    notes = tag("ul.findings", items or tag("li.note", summary.NO_FINDINGS))
    return tag("section", tag("h2", "Findings"), notes, tag("dl.totals", totals))


def _roofline(roofline: Roofline | None) -> Content:
    if roofline is None:
        return None
    rows = (
        tag(f"p.standing.{style}", tag("b", each.name), f", {each.assumption}:", tag("br"), _cells(each))
        for each, style in zip(summary.standings(roofline), ("written", "best"), strict=True)
    )
    no_work = "The launch does no floating-point work, so only memory bounds it here."
    picture = roofline_picture(roofline) if roofline.at_best.intensity else tag("p", no_work)
    return tag("section.roofline", tag("h2", "Roofline"), tag("p.quiet", summary.peaks(roofline)), picture, rows)


def _cells(standing: summary.Standing) -> Content:
    return (tag("span", cell) for cell in standing.cells)


def _source(report: Report, anchors: _Anchors) -> Element:
    columns = summary.columns(report)

    def rows(lines: Sequence[Line]) -> Iterator[Element]:
        for before, line in zip([None, *lines], lines, strict=False):
            cells = (
                tag(f"td.figure.{'poor' * column.is_poor(line)}", column.cell(line), data_name=column.heading)
                for column in columns
            )
            style = "apart" if before and before.number + 1 < line.number else ""
            number, code = tag("td.number", str(line.number)), tag("td.code", _code(line.text))
            yield tag(f"tr.{style}", number, code, cells, id=anchors[line.file, line.number])

    def listing(file: str, lines: Sequence[Line]) -> Element:
        headings = (tag("th.figure", column.heading, title=column.meaning, scope="col") for column in columns)
        return tag("tbody", tag("tr.file", tag("th", tag("code", file), colspan=2), headings), rows(lines))

    listings = (listing(file, list(lines)) for file, lines in groupby(report.lines, lambda line: line.file))
    legend = tag("dl.legend", (tag("div", tag("dt", each.heading), tag("dd", each.meaning)) for each in columns))
    return tag("section", tag("h2", "Source"), tag("div.listing", tag("table", listings)), legend)


def _code(text: str) -> Element:
    """A line that wraps keeps its indentation."""
    text = text.expandtabs(4)
    return tag("code", text, style=f"--indent: {len(text) - len(text.lstrip()) + 2}ch")


def _patterns(report: Report, anchors: _Anchors) -> Content:
    if not report.accesses:
        return None
    texts = {(line.file, line.number): line.text for line in report.lines}
    shown = set(sorted(report.accesses, key=lambda access: -access.transactions)[:_MOST_PICTURES])
    guide = (
        "Each picture is the costliest request of one access, as written. A warp's 32 lanes are on top. Below them are "
        "the 32-byte sectors that it touches, filled where bytes are used, or the banks of shared memory, each with a "
        "stack of the words that it must serve."
    )
    if len(shown) < len(report.accesses):
        guide += f" These are the {len(shown)} costliest of {len(report.accesses):,} accesses."

    def card(access: Access) -> Element:
        span, line = access.span, texts[place_of(access.span)]
        code = line[span.column - 1 : span.end_column - 1 if span.end_line == span.line else None]
        where = tag("a", summary.place(report, span), href=f"#{anchors[place_of(span)]}")
        what = f" {_VERBS[access.kind]} {'shared ' * (access.space == 'shared')}{access.array}"
        caption = tag("figcaption", tag("code", code), tag("span.quiet", where, what))
        return tag("figure", caption, request_picture(access), tag("p", " ".join(_remarks(access))))

    in_order = sorted(
        shown, key=lambda access: (access.span.file != report.file, access.span, access.array, access.kind)
    )
    return tag("section", tag("h2", "Access patterns"), tag("p.quiet", guide), tag("div.cards", map(card, in_order)))


def _remarks(access: Access) -> Iterator[str]:
    mean = f"{digits(access.transactions / access.requests)} on average over {counted(access.requests, 'request')}"
    if access.space == "shared":
        verdict = f"{ways(access.transactions / access.ideal)} conflicts".replace("none", "no")
        yield f"{counted(access.worst.transactions, 'pass', 'es')} here, and {mean}: {verdict}."
    else:
        verdict = f"{percent(access.ideal / access.transactions)} coalesced"
        yield f"{counted(access.worst.transactions, 'sector')} here, and {mean}: {verdict}."
    if (stride := stride_of(access.worst)) is not None:
        yield f"Active lanes are {counted(stride, 'byte')} apart." if stride else "Active lanes share one element."
    if access.worst.rounds > 1:
        yield f"Up to {access.worst.rounds} take turns at one."
    if access.tiled:
        yield "A lifting backend avoids the waste, by running it as a tile."
    if access.combined:
        yield "A lifting backend combines such updates first."
