import re
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp

import dvcray
from dvcray.tracking.store import connect
from tests.toy_set import TINY_MODEL

TAGGER = Path(__file__).parents[2] / "examples" / "dvcray-example" / "tagger.yaml"


def normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def packages_that_serving_can_import():
    """Follows every import, those inside functions too, from the loader and each kind."""
    graph = grimp.build_graph(
        "dvcray", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    modules = {"dvcray.tracking.pyfunc", *graph.find_matching_modules("dvcray.models.*.spec")}
    modules.add("dvcray.models.describers.local")
    for module in list(modules):
        modules |= graph.find_upstream_modules(module)
    return modules - {"dvcray", *graph.find_descendants("dvcray"), *sys.stdlib_module_names}


def test_a_registered_model_lists_all_that_serving_imports_and_carries_its_segmenters_code(
    footage, no_ray
):
    quick = {key: value for key, value in TINY_MODEL.items() if not key.startswith("model.")}
    finder = dvcray.train(TAGGER, quick | footage.data | {"name": "required-finder"})
    settings = footage.tiny | {"name": "required", "segmenter": finder.model_uri}
    folder = Path(
        connect().download_artifacts(dvcray.train("pretrained", settings).run_id, "model")
    )
    lines = (folder / "requirements.txt").read_text().splitlines()
    listed = {normalised(re.match(r"[\w.-]+", line)[0]) for line in lines}
    assert {"silero-vad", "sentencepiece"} <= listed
    assert listed.isdisjoint({"dvcray", "ray"})
    providers = packages_distributions()
    imported = packages_that_serving_can_import()
    assert "silero_vad" in imported
    assert {
        each for each in imported if listed.isdisjoint(map(normalised, providers[each]))
    } == set()

    assert (folder / "code" / "dvcray_example" / "tagger.py").is_file()
    [entries] = folder.glob("code/dvcray_example-*.dist-info/entry_points.txt")
    assert "\ntagger = " in entries.read_text()
