import ast
from pathlib import Path

import nbformat
import pytest
from jupyter_client import KernelManager
from nbclient import NotebookClient

import grim_jax

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.fixture(scope="module")
def kernel():
    """The notebooks share one, since importing JAX would be most of each one's time."""
    manager = KernelManager(client_class="jupyter_client.asynchronous.AsyncKernelClient")
    yield manager
    manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.system
def test_a_notebook_draws_its_figure(path, kernel, optimised_commands):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f"))
    folder = {"metadata": {"path": path.parent}}
    client = NotebookClient(notebook, kernel, timeout=300, resources=folder)
    client.execute()
    client.kc.stop_channels()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


def private_names(source):
    """Those of ours that the code imports, or reaches through a module, and that are not public."""
    modules, found = {}, []

    def reach(module, name):
        found.extend([] if name in module.__all__ else [name])
        return getattr(module, name, None) if name in module.__all__ else None

    def resolve(node):
        if isinstance(node, ast.Attribute) and hasattr(owner := resolve(node.value), "__all__"):
            return reach(owner, node.attr)
        return modules.get(getattr(node, "id", None))

    tree = ast.parse("\n".join(line for line in source.splitlines() if line[:1] != "%"))
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            top, *inner = ".".join(filter(None, [getattr(node, "module", ""), alias.name])).split(
                "."
            )
            if top == "grim_jax":
                thing = grim_jax
                for name in inner:
                    thing = reach(thing, name) if hasattr(thing, "__all__") else None
                modules[alias.asname or alias.name] = thing
    for node in ast.walk(tree):
        resolve(node)
        if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            found.append(node.attr)
    return set(found)


def code_of(path):
    cells = nbformat.read(path, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "code")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_uses_public_names_alone(path):
    assert not private_names(code_of(path))


def test_that_search_finds_private_names():
    source = "from grim_jax.engine import driver\nfrom grim_jax import figures\nfigures.style.x._y"
    assert private_names(source) == {"engine", "style", "_y"}


def test_a_sweep_becomes_a_papers_figure_in_under_25_lines():
    assert len(code_of(NOTEBOOKS[0].with_name("sweep_to_figure.ipynb")).splitlines()) < 25
