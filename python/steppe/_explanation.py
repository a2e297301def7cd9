"""What `explain` and `profile` give."""

import os
from pathlib import Path
from typing import Self


class Explanation(str):
    """The text that says what a program's kernels do and where its time goes, with the same in two other forms.

    Attributes:
        json: A JSON document.
        html: One page that needs no other file.
    """

    __module__ = "steppe"

    json: str
    html: str

    def __new__(cls, text: str, json: str = "", html: str = "") -> Self:
        self = super().__new__(cls, text)
        self.json, self.html = json, html
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page to a file named `*.html`, JSON to `*.json`, and the text to any other."""
        file = Path(path)
        file.write_text({".html": self.html, ".json": self.json}.get(file.suffix, self), encoding="utf-8")
