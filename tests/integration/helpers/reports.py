"""Runs scaling-report, and reads what it wrote."""

import csv
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

from harness import BIN, run
from report_records import save


def scaling_report(folder, *arguments, status=0):
    return run([BIN / "scaling-report", folder, *arguments], folder, expect=status)


class Report:
    """The report on some records, written inside their folder."""

    def __init__(self, folder, records, *flags, status=0):
        self.folder = save(folder, records) / "report"
        result = scaling_report(folder, "-o", self.folder, *flags, status=status)
        self.stdout, self.stderr = result.out, result.err
        self.files = {path.name: path.read_text() for path in self.folder.iterdir()}
        self.rows = list(csv.DictReader(self.files["scaling.csv"].splitlines()))
        self.summary = json.loads(self.files["summary.json"])
        self.plots = {
            name: ElementTree.fromstring(text) for name, text in self.files.items() if name.endswith(".svg")
        }

    def column(self, name):
        return [row[name] for row in self.rows]

    def finding(self, lead):
        """Returns the only finding whose lead starts so."""
        (found,) = (finding for finding in self.summary["findings"] if finding["lead"].startswith(lead))
        return found


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
