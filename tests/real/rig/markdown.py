"""Reads the links, anchors and code blocks of Markdown files, as GitHub renders them."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

FENCED = re.compile(r"^ *(?P<fence>`{3,})(?P<language>[^`\n]*)\n(?P<body>.*?)^ *(?P=fence)$", re.MULTILINE | re.DOTALL)


def anchor(heading: str) -> str:
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", heading)
    return re.sub(r"[^\w\- ]", "", text.strip().lower()).replace(" ", "-")


def anchors(text: str) -> set[str]:
    """A heading that is repeated gets `-1`, `-2` and so on."""
    counts = Counter(anchor(heading) for heading in re.findall(r"^#{1,6} (.+)$", FENCED.sub("", text), re.MULTILINE))
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def links(text: str) -> list[str]:
    """The targets of links, images and link definitions, outside code."""
    prose = re.sub(r"(`+)(?:(?!\n\n).)+?\1", "code", FENCED.sub("", text), flags=re.DOTALL)
    inline: list[str] = re.findall(r"\]\(([^)\s]+)[^)]*\)", prose)
    return inline + re.findall(r"^\[[^]]+\]: +(\S+)", prose, re.MULTILINE)


def broken_links(page: Path) -> list[str]:
    """The relative links of a page that lead to no file, or to no heading in it."""
    broken = []
    for link in links(page.read_text()):
        parts = urlsplit(link)
        if parts.scheme or parts.netloc:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        has_headings = target.suffix == ".md" and target.is_file()
        misses_heading = parts.fragment and has_headings and unquote(parts.fragment) not in anchors(target.read_text())
        if parts.path.startswith("/") or not target.exists() or misses_heading:
            broken.append(link)
    return broken
