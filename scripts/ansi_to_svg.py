"""Draws a captured terminal screen as SVG. Blocks and braille become shapes, so that no font has to have them."""
import html
import re
import sys

WIDTH, HEIGHT, MARGIN = 8, 17, 10
COLOURS = {1: "#f47067", 2: "#57ab5a", 3: "#daaa3f", 6: "#39c5cf", None: "#d1d7e0"}
SHADES = {"█": 1, "▓": 0.75, "▒": 0.5, "░": 0.25}
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
BORDERS = {"─": "M0 8.5h8", "│": "M4 0v17", "╭": "M4 17v-4.5q0-4 4-4", "╮": "M4 17v-4.5q0-4-4-4", "╰": "M4 0v4.5q0 4 4 4", "╯": "M4 0v4.5q0 4-4 4"}


def restyle(style, parameters):
    codes = iter(int(code or 0) for code in parameters.split(";"))
    for code in codes:
        if code == 0:
            style.update(colour=None, bold=False, dim=False)
        elif code in (1, 2, 22):
            style.update({1: {"bold": True}, 2: {"dim": True}, 22: {"bold": False, "dim": False}}[code])
        elif code == 38:
            style["colour"] = [next(codes), next(codes)][1]
        elif 30 <= code <= 39:
            style["colour"] = code - 30


def draw(text, column, row, style):
    x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
    colour, opacity, glyph = COLOURS.get(style["colour"], COLOURS[None]), 0.55 if style["dim"] else 1, text[0]
    if glyph in SHADES or "▁" <= glyph <= "▇":
        height = 13 if glyph in SHADES else (ord(glyph) - ord("▁") + 1) * 13 / 8
        return f'<rect x="{x}" y="{y + 15 - height}" width="{len(text) * WIDTH}" height="{height}" fill="{colour}" opacity="{SHADES.get(glyph, 1) * opacity}"/>'
    if glyph in BORDERS:
        path = f"M0 8.5h{len(text) * WIDTH}" if glyph == "─" else BORDERS[glyph]
        return f'<path transform="translate({x} {y})" d="{path}" fill="none" stroke="{colour}" opacity="{opacity}"/>'
    if "⠀" <= glyph <= "⣿":
        dots = [dot for bit, dot in enumerate(BRAILLE_DOTS) if ord(glyph) >> bit & 1]
        return "".join(f'<circle cx="{x + 2 + across * 4}" cy="{y + 2 + down * 4.25}" r="1.3" fill="{colour}"/>' for across, down in dots)
    weight = ' font-weight="bold"' if style["bold"] else ""
    return f'<text x="{x}" y="{y + 13}" textLength="{len(text) * WIDTH}" fill="{colour}" opacity="{opacity}"{weight}>{html.escape(text)}</text>'


lines, style, shapes, columns = sys.stdin.read().splitlines(), {"colour": None, "bold": False, "dim": False}, [], 0
for row, line in enumerate(lines):
    column = 0
    for token in re.finditer(r"\x1b\[([0-9;]*)m|[!-~]+|([─█▓▒░])\2*|.", line):
        if token[1] is not None:
            restyle(style, token[1])
            continue
        if token[0] != " ":
            shapes.append(draw(token[0], column, row, style))
        column += len(token[0])
    columns = max(columns, column)
size = f'width="{columns * WIDTH + 2 * MARGIN}" height="{len(lines) * HEIGHT + 2 * MARGIN}"'
print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="ui-monospace, Menlo, Consolas, monospace" font-size="13.3">')
print(f'<rect {size} rx="8" fill="#1c2128"/>', *shapes, "</svg>", sep="\n")
