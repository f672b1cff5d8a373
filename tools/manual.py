"""The MkDocs hook that adds to the site what lies outside docs/.

The pages link to each other by their paths in the repository, so that they work as plain Markdown. Each file that such
a link leads to joins the site: Markdown as a page, a script as a page that lists it, and anything else as it is. The
reference pages are made here too, since their markup means nothing outside the site.
"""

import ast
import posixpath
import re
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
HOME = "README.md"
MODULES = ("ast2grad", "ast2grad.nn", "ast2grad.nn.functional", "ast2grad.optim", "ast2grad.parallel")
# Code comes first, so that `table[key](x)` is not taken for a link.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`]*`|\]\((?P<path>[\w./-]+)(?P<anchor>#[\w-]+)?\)", re.DOTALL)


def place_in_site(path):
    if path == HOME:
        return "index.md"
    return f"{path}.md" if path.endswith(".py") else path.removeprefix("docs/")


def relinked(page, found):
    """The text of a page with its links as the site needs them. The paths that they lead to are added to `found`."""

    def relink(match):
        if not match["path"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), match["path"]))
        if not (ROOT / target).is_file():
            raise PluginError(f"{page} links to {match['path']}, which is not a file")
        if target not in found:
            found.append(target)
        relative = posixpath.relpath(place_in_site(target), posixpath.dirname(place_in_site(page)) or ".")
        return f"]({relative}{match['anchor'] or ''})"

    return CODE_OR_LINK.sub(relink, (ROOT / page).read_text(encoding="utf-8"))


def listing(script):
    text = (ROOT / script).read_text(encoding="utf-8")
    return f"---\nsearch:\n  exclude: true\n---\n# {script}\n\n````python\n{text}````\n"


def reference(module):
    """A page with the docstring of each name in a package's `__all__`: first the functions, then the classes."""
    tree = ast.parse(ROOT.joinpath(*module.split("."), "__init__.py").read_text(encoding="utf-8"))
    assigned = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    names = sorted(ast.literal_eval(assigned["__all__"]), key=lambda name: (not name.islower(), name.lower()))
    entries = [f"::: {module}.{name}" for name in names if f"{module}.{name}" not in MODULES]
    return "\n\n".join([f"# {module}", ast.get_docstring(tree), *entries])


def on_files(files, config):
    paths = [HOME, *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    for path in paths:  # The list grows as links are found.
        if path.endswith(".md"):
            content = relinked(path, paths)
        else:
            content = listing(path) if path.endswith(".py") else (ROOT / path).read_bytes()
        if original := files.get_file_from_path(place_in_site(path)):
            files.remove(original)
        files.append(File.generated(config, place_in_site(path), content=content))
    for module in MODULES:
        files.append(File.generated(config, f"docstrings/{module}.md", content=reference(module)))
    return files
