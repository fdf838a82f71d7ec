"""The docs site, which `make docs` builds. Its sources are the README and the Markdown pages."""

import re

from sphinx.application import Sphinx

project = html_title = "envserver"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 4  # with the names that GitHub gives them

default_role = "code"
napoleon_custom_sections = [("Options", "params_style")]
napoleon_preprocess_types = False
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True}
autodoc_mock_imports = ["stable_baselines3", "torch"]  # which take minutes to install


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """The README's table of pages becomes the sidebar. A page that it lacks fails the build."""
    if page != root_doc:
        return
    table = source[0].partition("\n## Docs\n")[2]
    topics = re.findall(r"^\| (.+?) \| (\[.+) \|$", table, re.MULTILINE)
    for topic, links in [*topics, ("Reference", "(docs/reference.rst)")]:
        pages = "\n".join(re.findall(r"\((\S+)\)", links))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {topic}\n{pages}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
