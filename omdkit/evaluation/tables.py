"""Small tables as text and HTML. Users' text stays text in both."""

import html
from collections.abc import Collection, Sequence


def printable(text: object) -> str:
    """With control characters spelled out, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def text_table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """`right` lists the columns that are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[j]) if j in right else cell.ljust(widths[j])
            for j, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )


def html_table(rows: Sequence[Sequence[str]], caption: str) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><caption>{html.escape(caption)}</caption>{line(rows[0], 'th')}{body}</table>"
