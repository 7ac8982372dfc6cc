from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other():
    """Imports within functions and for type checking count too."""
    graph = grimp.build_graph("streamclf", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # This raises CycleError, which names the modules.
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
