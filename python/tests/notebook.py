"""Writes docs/tutorial.ipynb from docs/tutorial.md."""

import re
from pathlib import Path

import nbformat

DOCS = Path(__file__).parents[2] / "docs"


def notebook():
    page = (
        (DOCS / "tutorial.md")
        .read_text()
        .replace("is also [a notebook](tutorial.ipynb)", "is also [a page](tutorial.md)")
    )
    parts = re.split(r"^```(?:python)?\n", page, flags=re.MULTILINE)
    kinds = [nbformat.v4.new_markdown_cell, nbformat.v4.new_code_cell]
    cells = [
        kinds[place % 2](part.strip(), id=f"cell-{place}") for place, part in enumerate(parts) if part.strip()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


if __name__ == "__main__":
    nbformat.write(notebook(), DOCS / "tutorial.ipynb")
