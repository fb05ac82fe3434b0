"""The documents' links to each other."""

import re

from host import ROOT


def prose_of(path):
    return re.sub(r"(?s)```.*?```", "", path.read_text())


def anchors_of(path):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, page.parent / (name or page.name), anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for name, anchor in re.findall(r"]\(([^):#\s]*)(?:#([^)\s]+))?\)", prose_of(page))
    ]
    assert len(links) > 100
    assert not [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
